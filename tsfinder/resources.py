"""What a URL names, judged by its extension. The detector and the request-type predictor share this definition."""

from collections.abc import Mapping
from typing import Literal, get_args

ResourceType = Literal[
    "text", "web", "html", "css", "js", "img", "png", "jpg", "doc", "av", "prog", "compressed",
    "malformed", "noExtension", "unknown",
]  # fmt: skip
TYPES: tuple[str, ...] = get_args(ResourceType)
"""Table I of the request-type paper, and one more for extensions that it lacks."""

KINDS = ("page", "style", "script", "image", "other", "font")
"""The detector's coarser classes. Its paper counts fonts among the others."""

ASSETS = ("style", "script", "image", "font")
ROBOTS_TXT = "/robots.txt"

Extensions = Mapping[str, str]
"""The type of each extension."""

_FONTS = "woff woff2 ttf otf eot"
_LISTED = {
    "text": "txt xml sty tex cpp java json csv md rss atom rdf log ics yaml yml map",
    "web": "asp jsp cgi php php3 aspx cfm pl do action",
    "html": "html htm shtml xhtml",
    "css": f"css {_FONTS}",
    "js": "js mjs",
    "img": "tiff ico raw pgm gif bmp svg webp avif tif xbm",
    "png": "png",
    "jpg": "jpeg jpg",
    "doc": "xls xlsx doc docx ppt pptx pdf ps dvi odt ods odp rtf epub",
    "av": "avi mp3 wvm mpg wmv wav mp4 webm ogg mov mkv m4a m4v flac flv swf m3u8",
    "prog": "exe dll dat msi jar apk dmg deb rpm bin wasm iso",
    "compressed": "zip rar gzip tar gz 7z bz2 xz zst tgz",
}
EXTENSIONS: Extensions = {extension: name for name, listed in _LISTED.items() for extension in listed.split()}

_KIND_OF_TYPE = {
    **dict.fromkeys(("web", "html", "noExtension"), "page"),
    **dict.fromkeys(("img", "png", "jpg"), "image"),
    "css": "style",
    "js": "script",
}
_LONGEST_EXTENSION = 5


def type_of(path: str | None, extensions: Extensions = EXTENSIONS) -> str:
    """One of TYPES. `/v1.2` and `/users/pat.reader` have no extension."""
    if not path or not path.startswith("/"):
        return "malformed"
    extension = _extension(path)
    if extension in extensions:
        return extensions[extension]
    plausible = extension.isalnum() and not extension.isdigit() and len(extension) <= _LONGEST_EXTENSION
    return "unknown" if plausible else "noExtension"


def kind_of(path: str | None, extensions: Extensions = EXTENSIONS) -> str:
    """One of KINDS."""
    kind = _KIND_OF_TYPE.get(type_of(path, extensions), "other")
    return "font" if kind == "style" and _extension(path or "") in _FONTS.split() else kind


def _extension(path: str) -> str:
    _, dot, extension = path.rpartition("/")[2].partition(";")[0].lower().rpartition(".")
    return extension if dot else ""
