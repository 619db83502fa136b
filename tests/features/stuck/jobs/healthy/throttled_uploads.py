"""A producer is held back by a full queue, and two uploaders take turns under a rate-limit lock, sleeping inside it."""

import queue
import threading
import time

rate_limit = threading.Lock()


def produce(records):
    for record in range(400):
        records.put(record)


def upload(records):
    while True:
        record = records.get()
        with rate_limit:
            time.sleep(3)
            with open("uploaded.txt", "a") as journal:
                print(record, file=journal)
        records.task_done()


def main():
    records = queue.Queue(maxsize=4)
    producer = threading.Thread(target=produce, args=(records,))
    producer.start()
    for _ in range(2):
        threading.Thread(target=upload, args=(records,), daemon=True).start()
    print("ready", flush=True)
    producer.join()
    records.join()


if __name__ == "__main__":
    main()
