"""The commands that work with a live topic."""

from cyclopts import App


def register(app: App) -> None:
    pass
