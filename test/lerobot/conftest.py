"""Keeps LeRobot away from the Hugging Face Hub and from the user's caches."""

import os
import tempfile

_home = tempfile.TemporaryDirectory()
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HOME=_home.name)
