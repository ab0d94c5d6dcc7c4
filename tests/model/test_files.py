import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peakline import PeaklineError
from peakline.model.files import read_text, write_atomically

SHORT_FILES = ["a,µ", "é", "name;Größe\n", "“a” – 5 € ×2", "time (µs)\n1\n", "Ünï,1,2\n", ""]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_short_file_is_read_in_its_encoding(tmp_path, encoding):
    for text in SHORT_FILES:
        (tmp_path / "file").write_text(text, encoding, newline="\r\n")
        assert read_text(tmp_path / "file", 100) == text


@settings(derandomize=True)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text"
    path.write_bytes(text.encode())
    assert read_text(path, 10_000) == text


def test_a_stray_byte_costs_only_itself(tmp_path):
    (tmp_path / "log").write_bytes(b"a \x81 b")
    assert read_text(tmp_path / "log", 100) == "a \x81 b"


def test_a_packed_file_may_hold_twice_the_limit(tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(b"x" * 200))
    assert read_text(tmp_path / "packed", 100) == "x" * 200
    with pytest.raises(PeaklineError, match="larger than the limit of 198 B"):
        read_text(tmp_path / "packed", 99)


def test_a_link_to_itself_is_refused_as_an_output(cli, tmp_path):
    (loop := tmp_path / "loop.html").symlink_to("loop.html")
    assert f"cannot write {loop}" in cli("roofline", "h100-sxm", "--html", loop).refusal
    with pytest.raises(PeaklineError, match="cannot write"):
        write_atomically(loop, b"")
    assert loop.is_symlink()
