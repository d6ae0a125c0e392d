"""Shared support for the interop tests. A new test module needs no change here:

- `installs` gives it a venv, a conda-forge program or a Debian package, on first use;
- `processes.running` starts its server and stops it again;
- `conftest.py` gives it routers, recording servers and a real Ollama.
"""
