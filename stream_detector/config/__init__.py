"""Typed settings: a module for each table of the settings file, and `load` to read one."""

from stream_detector.config.alerts import Threshold, show_epsilon
from stream_detector.config.load import build_settings, load_settings
from stream_detector.config.settings import Settings

__all__ = ["Settings", "Threshold", "build_settings", "load_settings", "show_epsilon"]
