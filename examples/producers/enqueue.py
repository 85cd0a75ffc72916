"""Enqueues a plain job, a delayed one and a batch, as docs/record-format.md describes them.

    pip install confluent-kafka
    python3 enqueue.py localhost:9092 mail
"""

import json
import sys
import uuid
from datetime import datetime, timedelta, timezone

from confluent_kafka import Producer

brokers, queue = sys.argv[1:]
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})  # which implies acks=all


def enqueue(kind, job_id, args, headers=None):
    """Returns once Kafka has confirmed the job."""
    errors = []
    producer.produce(
        queue,
        key=job_id,
        value=json.dumps(args),
        headers={"shareq-kind": kind, "shareq-id": job_id, **(headers or {})},
        on_delivery=lambda error, _: errors.append(error),
    )
    producer.flush()
    if errors[0]:
        raise RuntimeError(f"job {job_id} is not confirmed: {errors[0]}")


enqueue("email.send", str(uuid.uuid4()), {"to": "now@example.com"})

due = datetime.now(timezone.utc) + timedelta(seconds=3)
enqueue("email.send", str(uuid.uuid4()), {"to": "later@example.com"}, {"shareq-at": due.isoformat()})

batch, members = f"newsletter-{uuid.uuid4()}", ["ada@example.com", "grace@example.com"]
for index, to in enumerate(members):
    enqueue("email.send", f"{batch}/{index}", {"to": to}, {"shareq-batch": batch, "shareq-batch-index": str(index)})
enqueue("email.report", f"{batch}/callback", {"to": "editor@example.com"}, {"shareq-batch": batch, "shareq-batch-size": str(len(members))})
