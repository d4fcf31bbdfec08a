"""A real small model behind llama-server, for tests marked `model`."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.support.server import free_port

START_SECONDS = 180


@contextmanager
def llama_server():
    """Yields the base URL, which ends in /v1."""
    program, model = shutil.which("llama-server"), os.environ.get("EVALRUN_TEST_MODEL")
    assert program, "llama-server is not on PATH"
    assert model, "set EVALRUN_TEST_MODEL to a small GGUF model"
    port = free_port()
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", str(port), "-c", "8192", "-np", "2", "-t", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            _await_health(f"http://127.0.0.1:{port}/health", process)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _await_health(url, process):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(url, trust_env=False).is_success:
                return
        time.sleep(0.2)
    raise AssertionError(f"llama-server did not come up (exit code {process.poll()})")
