"""Process-wide settings that the command line applies. Importing or calling the library changes none of them."""

import os
import sys
from pathlib import Path

import jax
import platformdirs

from svibjax.core.background import cores

_MOST_CPU_DEVICES = 16
VARIABLE = "SVIBJAX_CACHE"
_MAX_CACHE_BYTES = 2**31


def use_compile_cache() -> None:
    """Turn on JAX's persistent compile cache, in `$SVIBJAX_CACHE` or else in the user's cache folder.

    Nothing changes if that variable is "off", or if JAX already has a cache folder. A folder that other users can write
    to is not used, because whoever can write to the cache can run code.
    """
    chosen = os.environ.get(VARIABLE)
    if chosen == "off" or jax.config.values["jax_compilation_cache_dir"]:
        return
    folder = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("svibjax")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return  # with a read-only home, for example, the command still works and only starts more slowly
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        print(
            f"svibjax: others can write to {folder}, so nothing is cached; set {VARIABLE} to a private folder.",
            file=sys.stderr,
        )
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _MAX_CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def use_all_cores() -> None:
    """Create one JAX CPU device for each core, up to 16, so that batches are split over the cores.

    Nothing changes if the user has chosen a number of CPU devices.
    """
    chosen = jax.config.values["jax_num_cpu_devices"] > 0
    if chosen or "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", ""):
        return
    jax.config.update("jax_num_cpu_devices", min(cores(), _MOST_CPU_DEVICES))
