"""Shaders, and the loops that run them over lists whose length is known only on the device."""
