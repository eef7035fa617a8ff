from tests import reference


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.render(), "run `python tests/reference.py`, and commit the page"
