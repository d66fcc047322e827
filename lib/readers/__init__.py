"""Reading GBD's, WHO's and users' files into the harmonized long table.

`inputs` locates the files, `formats` turns their bytes into sheets, `layouts` assigns roles to a
sheet's columns, `parsing` converts the cells, and `merge` joins all rows.
"""

from .api import WHO_API, read, read_cells, read_who
from .frames import harmonize
from .inputs.input_files import describe_skipped_files, list_data_files
from .inputs.urls import get_display_name, is_url
from .merge import get_release
lazy from .inputs.download import download_file

__all__ = [
    "WHO_API",
    "describe_skipped_files",
    "download_file",
    "get_display_name",
    "get_release",
    "harmonize",
    "is_url",
    "list_data_files",
    "read",
    "read_cells",
    "read_who",
]
