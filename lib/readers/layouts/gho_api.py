"""WHO's diabetes prevalence from the Global Health Observatory's OData API."""

import json
import logging
from pathlib import Path
from typing import Any

import httpx
import pandas as pd

from ...errors import InputError, RunError
from ...runtime.files import write_atomically
from ..formats.file_formats import convert_odata_response
from ..inputs import download
from ..inputs.urls import get_display_name
from ..merge import merge_batches
from .who import CRUDE_INDICATOR, STANDARDIZED_INDICATOR, read_who_sheet

ADULTS_FILTER = "Dim1 eq 'SEX_BTSX' and Dim2 eq 'AGEGROUP_YEARS18-PLUS'"
PAGE_SIZE = 1000  # the service rejects a larger page
MAX_ROWS = 200_000

type Records = list[dict[str, Any]]


def read_api(url: str, cache_directory: Path | None) -> pd.DataFrame:
    """Read one indicator's `url`, or from the API's base `url` both indicators for adults.

    A complete and valid response is saved in `cache_directory`. That copy may be stale, so it is
    never read automatically: after a failure, the error names it.
    """
    name = get_display_name(url)
    cache_path = cache_directory / f"who-{download.hash_url(url)}.json" if cache_directory else None
    try:
        fetch_records = _fetch_all_pages if "NCD_" in name else _fetch_both_indicators
        records = fetch_records(httpx.URL(url))
        table = merge_batches([read_who_sheet(convert_odata_response(name, records))])
    except httpx.InvalidURL:
        raise InputError(f"{name} is not a valid http or https URL.") from None
    except (InputError, RunError) as error:
        is_cached = cache_path and cache_path.exists()
        saved = f"the last complete download, {cache_path}" if is_cached else "a saved file"
        raise RunError(f"WHO's API gave no usable data: {error} Or pass --who {saved}") from None
    if cache_path:
        body = {"@odata.count": len(records), "value": records}
        write_atomically(cache_path, json.dumps(body).encode())
    return table


def _fetch_both_indicators(base_url: httpx.URL) -> Records:
    base_url = base_url.copy_set_param("$filter", ADULTS_FILTER)
    crude_url, standardized_url = (
        base_url.copy_with(path=f"{base_url.path.rstrip('/')}/{code}")
        for code in (CRUDE_INDICATOR, STANDARDIZED_INDICATOR)
    )
    records = _fetch_all_pages(crude_url)
    try:
        return records + _fetch_all_pages(standardized_url)
    except (download.HTTPStatusError, download.EmptyResponseError) as error:
        if isinstance(error, download.HTTPStatusError) and error.status != 404:
            raise
    logging.getLogger(__name__).warning("WHO's API has no age-standardized prevalence.")
    return records


def _fetch_all_pages(url: httpx.URL) -> Records:
    """Pages have a stable order only under $orderby, and usually come without a next link."""
    name = get_display_name(str(url))
    url = url.copy_merge_params({"$count": "true", "$orderby": "Id", "$top": PAGE_SIZE})
    page = _fetch_page(url.copy_set_param("$skip", 0))
    count, records = page.get("@odata.count"), list(page["value"])
    if not records:
        raise download.EmptyResponseError(f"{name} returned no rows; its codes may have changed.")
    if not isinstance(count, int) or count > MAX_ROWS:
        raise RunError(f"{name} returned @odata.count={count}; expected at most {MAX_ROWS:,}.")
    while page["value"] and len(records) < count:
        page = _fetch_page(_build_next_url(url, page.get("@odata.nextLink"), len(records)))
        records += page["value"]
    distinct = len({json.dumps(record, sort_keys=True) for record in records})
    if not distinct == len(records) == count == page.get("@odata.count", count):
        raise RunError(f"{name} sent {distinct:,} different rows of {count:,}. Try again later.")
    return records


def _build_next_url(url: httpx.URL, next_link: object, skip: int) -> httpx.URL:
    """Return `next_link` if it is on the same server, and otherwise `url` with $skip."""
    if isinstance(next_link, str):
        next_url = url.join(next_link)
        if (next_url.scheme, next_url.netloc) == (url.scheme, url.netloc):
            return next_url.copy_with(userinfo=url.userinfo)
    return url.copy_set_param("$skip", skip)


def _fetch_page(url: httpx.URL) -> dict[str, Any]:
    body = download.download_bytes(str(url))
    try:
        page = json.loads(body)
    except ValueError:
        page = None
    if not (isinstance(page, dict) and isinstance(page.get("value"), list)):
        raise RunError(f"{get_display_name(str(url))} returned a web page or text, not rows.")
    return page
