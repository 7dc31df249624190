"""The hub's side of one round of SecAgg+, in Flower's messages.

Flower's own workflow is not used: its masks are weak, and one malformed reply or early drop-out fails its round.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import ConfigRecord, Message, MessageType, RecordDict
from flwr.common import FitIns, Parameters, bytes_to_ndarray
from flwr.common.secure_aggregation.crypto.shamir import combine_shares
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common.recorddict_compat import fitins_to_recorddict
from flwr.supercore.primitives.asymmetric import bytes_to_public_key

from tsfinder.columns import Floats, Ints
from tsfinder.federated.remote.link import Link
from tsfinder.federated.remote.masks import MODULUS, UNREADABLE, pairwise_masks, strong_mask, weak_mask
from tsfinder.federated.remote.messages import STRONG_MASKS, Packed

LARGEST_CHANGE = 256.0
"""Of one weight in one round. A site cuts anything larger before it masks it."""

DROPPED_OUT = "it dropped out, or was too slow"

_Fields = Mapping[str, Any]
_Parsed = TypeVar("_Parsed")


class SecureSumError(Exception):
    """The round cannot be finished. The message says why."""


@dataclass(frozen=True)
class _Complaint:
    about: list[int]
    """The nodes whose encrypted shares a site could not read."""


class SecureSum:
    """The mean of the nodes' summands, which have `length` values. More than half must see the round through."""

    def __init__(self, link: Link, requests: Mapping[int, Packed], length: int, strong: bool, timeout: float) -> None:
        self._link, self._requests, self._strong, self._timeout = link, requests, strong, timeout
        self._length = length + 1  # Flower puts the summand's weight first
        self._threshold = max(len(requests) // 2 + 1, 2)
        self._steps = 2 ** (30 - math.ceil(math.log2(len(requests))))  # the sum must fit 32 bits
        self.left_out: dict[int, str] = {}
        """The nodes that are not in the mean, and why."""

    def mean(self) -> Floats:
        while True:
            keys = self._public_keys([node for node in self._requests if node not in self.left_out])
            ciphertexts = self._encrypted_shares(keys)
            answers = self._masked_vectors(ciphertexts)
            disputes = [(node, other) for node, answer in answers.items() for other in _accused(answer)]
            if not disputes:
                break
            # The hub cannot read the shares either, so it drops the node in most disputes, or else the accused.
            # Nothing has been unmasked yet, so starting again reveals nothing.
            suspects = Counter([*(accused for _, accused in disputes), *(accuser for accuser, _ in disputes)])
            self.left_out[suspects.most_common(1)[0][0]] = "its encrypted shares, or its complaints of others', are bad"
        vectors = {node: answer for node, answer in answers.items() if not isinstance(answer, _Complaint)}
        total = self._unmasked(vectors, [node for node in ciphertexts if node not in vectors], keys)
        return (total[1:] * (2 * LARGEST_CHANGE / self._steps) - len(vectors) * LARGEST_CHANGE) * (1 / len(vectors))

    def _public_keys(self, nodes: Collection[int]) -> dict[int, list[bytes]]:
        """Each node's key for masks, and its key for encrypting shares."""

        def parse(_node: int, fields: _Fields) -> list[bytes]:
            pair = [fields[Key.PUBLIC_KEY_1], fields[Key.PUBLIC_KEY_2]]
            if pair[0] == pair[1] or not all(isinstance(bytes_to_public_key(k).curve, ec.SECP384R1) for k in pair):
                raise ValueError("not two keys on Flower's curve")
            return pair

        setup = {
            Key.STAGE: Stage.SETUP,
            Key.SAMPLE_NUMBER: len(nodes),
            Key.SHARE_NUMBER: len(nodes),
            Key.THRESHOLD: self._threshold,
            Key.CLIPPING_RANGE: LARGEST_CHANGE,
            Key.TARGET_RANGE: self._steps,
            Key.MOD_RANGE: MODULUS,
            Key.MAX_WEIGHT: 1,
            STRONG_MASKS: self._strong,
        }
        return self._step(dict.fromkeys(nodes, setup), parse)

    def _encrypted_shares(self, keys: Mapping[int, list[bytes]]) -> dict[int, dict[int, bytes]]:
        """By sender, then by receiver."""

        def parse(node: int, fields: _Fields) -> dict[int, bytes]:
            shares = dict(zip(fields[Key.DESTINATION_LIST], _byte_strings(fields[Key.CIPHERTEXT_LIST]), strict=True))
            return {receiver: shares[receiver] for receiver in keys if receiver != node}

        asked = {Key.STAGE: Stage.SHARE_KEYS, **{str(node): pair for node, pair in keys.items()}}
        return self._step(dict.fromkeys(keys, asked), parse)

    def _masked_vectors(self, ciphertexts: Mapping[int, Mapping[int, bytes]]) -> dict[int, Ints | _Complaint]:
        def asked(node: int) -> _Fields:
            senders = [sender for sender in ciphertexts if sender != node]
            return {
                Key.STAGE: Stage.COLLECT_MASKED_VECTORS,
                Key.SOURCE_LIST: senders,
                Key.CIPHERTEXT_LIST: [ciphertexts[sender][node] for sender in senders],
            }

        def parse(node: int, fields: _Fields) -> Ints | _Complaint:
            if accused := [sender for sender in ciphertexts if sender in fields.get(UNREADABLE, ())]:
                return _Complaint(accused)
            vector = np.concatenate([bytes_to_ndarray(part) for part in fields[Key.MASKED_PARAMETERS]])
            if vector.shape != (self._length,) or vector.dtype != np.int64:
                raise ValueError("not a masked vector")
            return vector

        return self._step({node: asked(node) for node in ciphertexts}, parse)

    def _unmasked(self, vectors: Mapping[int, Ints], dropped: list[int], keys: Mapping[int, list[bytes]]) -> Ints:
        """The sum of the vectors. `dropped` are the nodes that shared their secrets and then sent no vector."""

        def parse(_node: int, fields: _Fields) -> dict[int, bytes]:
            shares = dict(zip(fields[Key.NODE_ID_LIST], _byte_strings(fields[Key.SHARE_LIST]), strict=True))
            return {owner: shares[owner] for owner in (*vectors, *dropped)}

        asked = {Key.STAGE: Stage.UNMASK, Key.ACTIVE_NODE_ID_LIST: list(vectors), Key.DEAD_NODE_ID_LIST: dropped}
        held, _ = self._ask(dict.fromkeys(vectors, asked), parse)
        self._require_enough(held)
        expand, peers = strong_mask if self._strong else weak_mask, {node: keys[node][0] for node in vectors}

        def with_shares_of(holders: list[int]) -> Ints:
            total = np.sum(list(vectors.values()), axis=0)
            for owner in (*vectors, *dropped):
                secret = combine_shares([held[holder][owner] for holder in holders])
                if owner in dropped:
                    total += pairwise_masks(expand, owner, secret, peers, self._length)
                elif len(secret) == 32:
                    total -= expand(secret, self._length)
                else:
                    raise ValueError("not a seed")
            return total % MODULUS

        # A wrong share spoils the weights' sum, which is known. If it does, each holder is left out in turn.
        for suspect in (None, *held) if len(held) > self._threshold else (None,):
            with suppress(ValueError, UnsupportedAlgorithm):
                total = with_shares_of([holder for holder in held if holder != suspect])
                if total[0] == len(vectors) * self._steps:
                    return total
        raise SecureSumError("the masks do not cancel, so a site sent wrong shares or a wrong vector")

    def _step(self, asked: Mapping[int, _Fields], parse: Callable[[int, _Fields], _Parsed]) -> dict[int, _Parsed]:
        """A step before the unmasking. A node that fails one is left out of the mean."""
        self._require_enough(asked)
        answers, failures = self._ask(asked, parse)
        self.left_out |= failures
        self._require_enough(answers)
        return answers

    def _ask(
        self, asked: Mapping[int, _Fields], parse: Callable[[int, _Fields], _Parsed]
    ) -> tuple[dict[int, _Parsed], dict[int, str]]:
        """The parsed answers, and why the other nodes gave none."""
        answers, failures = {}, dict.fromkeys(asked, DROPPED_OUT)
        sent = [self._message(node, fields) for node, fields in asked.items()]
        for reply in self._link.send_and_receive(sent, timeout=self._timeout):
            node = reply.metadata.src_node_id
            try:
                answers[node] = parse(node, reply.content.config_records[RECORD_KEY_CONFIGS])
                del failures[node]
            except Exception:  # NumPy and cryptography raise many kinds of error for arbitrary bytes
                failures[node] = "it sent a malformed reply in secure aggregation"
        return answers, failures

    def _message(self, node: int, fields: _Fields) -> Message:
        content = RecordDict()
        if fields[Key.STAGE] == Stage.COLLECT_MASKED_VECTORS:
            content = fitins_to_recorddict(FitIns(Parameters([], ""), dict(self._requests[node])), keep_input=True)
        content[RECORD_KEY_CONFIGS] = ConfigRecord(dict(fields))
        return Message(content, node, MessageType.TRAIN)

    def _require_enough(self, nodes: Collection[int]) -> None:
        if len(nodes) < self._threshold:
            raise SecureSumError("too few sites finished it")


def _accused(answer: Ints | _Complaint) -> list[int]:
    return answer.about if isinstance(answer, _Complaint) else []


def _byte_strings(values: Any) -> list[bytes]:
    if not all(isinstance(value, bytes) for value in values):
        raise TypeError("not a list of bytes")
    return list(values)
