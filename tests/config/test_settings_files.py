import pytest

from stream_detector.config import load_settings
from stream_detector.errors import UserError

CLEAN = '[input]\nfeatures = ["cpu"]\n'


@pytest.mark.parametrize(
    "text", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r")]
)
def test_any_line_end_and_a_byte_order_mark_are_read(tmp_path, text):
    (tmp_path / "s.toml").write_bytes(text.encode())
    assert load_settings(tmp_path / "s.toml").input.features == ("cpu",)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('time\u00a0= "secret"', "no-break"),
        ("time = \u201csecret\u201d", "curly quotes"),
        ("time = secret", "go in quotes"),
        ("window = 10m", "go in quotes"),
        ("time = True", "lower case"),
        ("```", "backticks"),
        ('encoding = "klingon"', "not an encoding"),
    ],
)
def test_a_slip_is_named_without_showing_the_line(tmp_path, line, cause):
    (tmp_path / "s.toml").write_bytes(f"{CLEAN}{line}\n".encode())
    with pytest.raises(UserError, match=cause) as error:
        load_settings(tmp_path / "s.toml")
    assert "secret" not in str(error.value)
