"""Act on Ringfence's alerts from your own service. Needs only kafka-python.

python examples/subscriber.py 127.0.0.1:9092
"""

import json
import sys

from kafka import KafkaConsumer


def main(brokers: str, topic: str = "ringfence.alerts") -> None:
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=brokers,
        group_id=f"{topic}-example",
        isolation_level="read_committed",  # or you will see what a crashed worker never committed
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    )
    for message in consumer:
        alert = json.loads(message.value)
        if alert["type"] == "ringfence.linked.v1":
            # After a crash here the alert comes again, so key any ticket on its id.
            ring = alert["data"]
            print(f"{alert['id']}: {ring['size']} accounts in {ring['coalition']}", flush=True)
        consumer.commit()


if __name__ == "__main__":
    main(*sys.argv[1:])
