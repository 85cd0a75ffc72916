"""Enqueues a sealed job, as docs/record-format.md describes it.

    pip install confluent-kafka cryptography
    shareq keys create acme
    python3 enqueue_sealed.py "$SHAREQ_SEAL_DIR/tenant-acme.keys" localhost:9092 mail
"""

import base64
import json
import os
import sys
import uuid
import zlib

from confluent_kafka import Producer
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand


def current_key(path):
    """Reads a file that `shareq keys` has written."""
    with open(path, encoding="utf-8-sig") as file:
        lines = [fields for line in file if (fields := line.partition("#")[0].split())]
    if ["erased"] in lines:
        raise RuntimeError("the tenant's keys are erased")
    key_id, secret = lines[-1]
    return key_id.encode(), base64.b64decode(secret, validate=True)


def seal(key_id, secret, kind, tenant, value):
    binding = b""
    for text in ("shareq-seal", "value", kind, tenant):
        binding += len(text.encode()).to_bytes(4, "big") + text.encode()
    head, nonce = bytes([1, len(key_id)]) + key_id + os.urandom(16), os.urandom(12)
    key = HKDFExpand(SHA256(), 32, binding + head).derive(secret)
    body = head + nonce + AESGCM(key).encrypt(nonce, value, None)
    return body + zlib.crc32(binding + body).to_bytes(4, "big")


key_file, brokers, queue = sys.argv[1:]
kind, tenant, job_id, errors = "email.send", "acme", str(uuid.uuid4()), []
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})  # which implies acks=all
producer.produce(
    queue,
    key=job_id,
    value=seal(*current_key(key_file), kind, tenant, json.dumps({"to": "sealed@example.com"}).encode()),
    headers={"shareq-kind": kind, "shareq-id": job_id, "shareq-tenant": tenant, "shareq-sealed": "true"},
    on_delivery=lambda error, _: errors.append(error),
)
producer.flush()
if errors[0]:
    raise RuntimeError(f"job {job_id} is not confirmed: {errors[0]}")
