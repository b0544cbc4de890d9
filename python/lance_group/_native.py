"""Replaces itself with the native module.

That module and the DuckDB extension are one library, and DuckDB decides what its file is called.
"""

import sys
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_path = Path(__file__).with_name("lance_group.duckdb_extension")
if not _path.exists():
    raise ImportError(f"{_path} does not exist; in a checkout, run `make release`")
_loader = ExtensionFileLoader(__name__, str(_path))
_spec = spec_from_file_location(__name__, _path, loader=_loader)
sys.modules[__name__] = _module = module_from_spec(_spec)
_loader.exec_module(_module)
