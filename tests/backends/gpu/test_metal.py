"""Without a Mac, all that can be checked of Metal is that shaders translate. conftest.py does so for every test."""

import pytest

from support.gpu import lacking
from support.metal import TRANSLATOR, to_metal


def test_the_translator_is_there_and_tells_good_shaders_from_bad():
    if not TRANSLATOR.exists():
        lacking("shaders are not translated to Metal's language: install npm, and run scripts/test.py")
    assert "kernel void" in to_metal("@compute @workgroup_size(1) fn main() {}")
    with pytest.raises(AssertionError, match="undefined_name"):
        to_metal("@compute @workgroup_size(1) fn main() { let x = undefined_name; }")
