"""Speaker verification experiments as a Snakemake workflow."""

__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    """Load `ivecta.System` and `ivecta.Project` on first use, so that every job starts quickly."""
    if name == "System":
        from ivecta.inference.system import System

        return System
    if name == "Project":
        from ivecta.export.project import Project

        return Project
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
