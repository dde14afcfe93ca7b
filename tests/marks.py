import sys

import pytest

needs_pyg_layers = pytest.mark.skipif(
    sys.version_info >= (3, 15), reason="PyG 2.8 cannot build its layers on Python 3.15"
)
