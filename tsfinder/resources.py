"""What kind of thing a URL names, judged by its extension."""

KINDS = ("page", "style", "script", "image", "other", "font")
"""The paper counts fonts among the others."""

ASSETS = ("style", "script", "image", "font")
ROBOTS_TXT = "/robots.txt"

EXTENSIONS = {
    "page": ("htm", "html", "shtml", "xhtml", "php", "php3", "asp", "aspx", "jsp", "cfm", "cgi", "pl", "do", "action"),
    "style": ("css",),
    "script": ("js", "mjs"),
    "image": ("png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico", "bmp", "tif", "tiff", "xbm"),
    "font": ("woff", "woff2", "ttf", "otf", "eot"),
}
_KIND_OF = {extension: kind for kind, extensions in EXTENSIONS.items() for extension in extensions}
_LONGEST_EXTENSION = 5


def kind_of(path: str | None) -> str:
    """One of KINDS. A path with no extension is a page, and so is `/v1.2` or `/users/pat.reader`."""
    if not path or not path.startswith("/"):
        return "other"
    _, dot, extension = path.rpartition("/")[2].partition(";")[0].lower().rpartition(".")
    if not dot or extension.isdigit() or not extension.isalnum():
        return "page"
    return _KIND_OF.get(extension, "page" if len(extension) > _LONGEST_EXTENSION else "other")
