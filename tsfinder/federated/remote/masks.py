"""The masks of secure aggregation, and a site's side of the protocol, which is Flower's SecAgg+.

Flower 1.42 folds each secret into a 32-bit seed for the Mersenne Twister. The first masked value is a known constant,
so a hub could try every seed. A site therefore replaces Flower's masks with ChaCha20's before its vector leaves.
"""

import logging
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
from cryptography.fernet import InvalidToken
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.client.mod.secure_aggregation.secaggplus_mod import SecAggPlusState
from flwr.common import Code, FitRes, Status, bytes_to_ndarray, ndarray_to_bytes, ndarrays_to_parameters
from flwr.common.secure_aggregation.crypto.symmetric_encryption import decrypt, generate_shared_key
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, RECORD_KEY_STATE, Key, Stage
from flwr.common.secure_aggregation.secaggplus_utils import pseudo_rand_gen, share_keys_plaintext_separate
from flwr.compat.common.recorddict_compat import fitres_to_recorddict, recorddict_to_fitins
from flwr.supercore.primitives.asymmetric import bytes_to_private_key, bytes_to_public_key

from tsfinder.columns import Floats, Ints
from tsfinder.errors import UserError
from tsfinder.federated.remote.messages import STRONG_MASKS, Packed

log = logging.getLogger(__name__)

MODULUS = 2**32

UNREADABLE = "unreadable"
"""In place of its vector, a site lists under this key the nodes whose shares it could not read."""

Expand = Callable[[bytes, int], Ints]
"""From a secret and a length to a mask."""


def strong_mask(secret: bytes, length: int) -> Ints:
    """A secret makes only one mask, so the nonce can be fixed."""
    key = HKDF(hashes.SHA256(), 32, salt=None, info=b"tsfinder mask").derive(secret)
    stream = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(bytes(4 * length))
    return np.frombuffer(stream, "<u4").astype(np.int64)


def weak_mask(secret: bytes, length: int) -> Ints:
    return np.concatenate(pseudo_rand_gen(secret, MODULUS, [(1,), (length - 1,)]), dtype=np.int64)


def pairwise_masks(expand: Expand, node: int, private_key: bytes, peers: Mapping[int, bytes], length: int) -> Ints:
    """The sum of a node's masks with `peers`, given their public keys. Each cancels the peer's mask with the node."""
    key, total = bytes_to_private_key(private_key), np.zeros(length, np.int64)
    for peer, public_key in peers.items():
        mask = expand(generate_shared_key(key, bytes_to_public_key(public_key)), length)
        total += mask if node > peer else -mask
    return total


def is_secure(message: Message) -> bool:
    return RECORD_KEY_CONFIGS in message.content.config_records


class Masker:
    """A site's side of the protocol. Its secrets last one round, and are never stored."""

    def __init__(self, allow_weak_masks: bool) -> None:
        self._context = Context(0, 0, {}, RecordDict(), {})
        self._allow_weak_masks, self._strong, self._warned = allow_weak_masks, True, False

    def answer(self, message: Message, summand: Callable[[Packed], list[Floats]]) -> Message:
        def fit(request: Message, _context: Context) -> Message:
            arrays = summand(cast(Packed, recorddict_to_fitins(request.content, keep_input=True).config))
            result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters(arrays), 1, {})
            return Message(fitres_to_recorddict(result, keep_input=False), reply_to=request)

        asked: dict[str, Any] = dict(message.content.config_records[RECORD_KEY_CONFIGS])
        masking = asked[Key.STAGE] == Stage.COLLECT_MASKED_VECTORS
        if asked[Key.STAGE] == Stage.SETUP:
            self._agree(asked.get(STRONG_MASKS) is True)
        if masking and (unreadable := self._unreadable(asked[Key.SOURCE_LIST], asked[Key.CIPHERTEXT_LIST])):
            return Message(RecordDict({RECORD_KEY_CONFIGS: ConfigRecord({UNREADABLE: unreadable})}), reply_to=message)
        reply = secaggplus_mod(message, self._context, fit)
        if masking and self._strong:
            record = reply.content.config_records[RECORD_KEY_CONFIGS]
            masked = cast(list[bytes], record[Key.MASKED_PARAMETERS])
            record[Key.MASKED_PARAMETERS] = self._with_strong_masks(masked, asked[Key.SOURCE_LIST])
        return reply

    def _agree(self, strong: bool) -> None:
        cause = "The hub asks for weak masks, because it or another site runs an older TS-Finder."
        if not strong and not self._allow_weak_masks:
            raise UserError(f"{cause} federation.allow_weak_masks forbids them, so have them upgrade.")
        if not strong and not self._warned:
            log.warning(
                "%s The hub could break them and read this site's updates. "
                "To refuse, set federation.allow_weak_masks = false.",
                cause,
            )
            self._warned = True
        self._strong = strong

    def _state(self) -> SecAggPlusState:
        return SecAggPlusState(**self._context.state.config_records[RECORD_KEY_STATE])

    def _unreadable(self, sources: list[int], ciphertexts: list[bytes]) -> list[int]:
        """Flower would fail the round without saying whose share was at fault."""
        state = self._state()
        expected = state.nid, len(state.rd_seed_share_dict[state.nid]), len(state.sk1_share_dict[state.nid])

        def readable(source: int, ciphertext: bytes) -> bool:
            try:
                plaintext = decrypt(state.ss2_dict[source], ciphertext)
            except InvalidToken:
                return False
            sender, receiver, seed_share, key_share = share_keys_plaintext_separate(plaintext)
            return sender == source and (receiver, len(seed_share), len(key_share)) == expected

        return [source for source, text in zip(sources, ciphertexts, strict=True) if not readable(source, text)]

    def _with_strong_masks(self, masked: list[bytes], sources: list[int]) -> list[bytes]:
        state, vector = self._state(), np.concatenate([bytes_to_ndarray(part) for part in masked])
        peers = {source: state.public_keys_dict[source][0] for source in sources}

        def masks(expand: Expand) -> Ints:
            return expand(state.rd_seed, len(vector)) + pairwise_masks(expand, state.nid, state.sk1, peers, len(vector))

        vector = (vector - masks(weak_mask) + masks(strong_mask)) % MODULUS
        return [ndarray_to_bytes(part) for part in np.split(vector, [1])]
