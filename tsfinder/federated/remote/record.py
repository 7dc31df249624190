"""A site's record of all that it has sent: a line about each message, and its exact bytes."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flwr.app import Message
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects

from tsfinder.federated.remote import messages
from tsfinder.federated.remote.node import Answer


def described(packed: messages.Packed) -> dict[str, Any]:
    """Every field's value, and every array's shape."""
    form, arrays = messages.unpack(packed)
    return form.model_dump() | (
        {"arrays": {name: list(arrays[name].shape) for name in sorted(arrays)}} if arrays else {}
    )


class Record:
    def __init__(self, folder: Path) -> None:
        self.index, self._messages = folder / "sent.jsonl", folder / "sent"
        self.bytes = 0
        """The size of the messages recorded since this object was made."""

    def keeping(self, answer: Answer, hub: str) -> Answer:
        """Each reply is recorded before it is sent."""

        def recorded(message: Message) -> tuple[Message, bool]:
            reply, last = answer(message)
            self._add(reply, hub)
            return reply, last

        return recorded

    def _add(self, message: Message, hub: str) -> None:
        content = b"".join(part.deflate() for part in get_all_nested_objects(message).values())
        name = f"{hashlib.sha256(content).hexdigest()}.bin"
        self._messages.mkdir(exist_ok=True)
        (self._messages / name).write_bytes(content)
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "hub": hub,
            "bytes": len(content),
            "file": name,
        }
        with self.index.open("a") as lines:
            lines.write(json.dumps(entry | {"content": _content(message)}) + "\n")
        self.bytes += len(content)


def _content(message: Message) -> dict[str, Any]:
    if message.has_error():
        return {"kind": "failed", "error": message.error.reason}
    records: Mapping[str, Any] = message.content.config_records
    if messages.RECORD in records:
        try:
            return described(records[messages.RECORD])
        except ValueError:
            return {"kind": "not finite"}
    return {"kind": "secure aggregation", "fields": sorted(key for record in records.values() for key in record)}
