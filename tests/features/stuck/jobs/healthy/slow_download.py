"""One read call downloads a file for 15 minutes from a throttled loopback server in a child process."""

import http.client
import multiprocessing
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

CHUNK = b"w" * 4096
CHUNK_COUNT = 900


class ThrottledHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(CHUNK) * CHUNK_COUNT))
        self.end_headers()
        for _ in range(CHUNK_COUNT):
            self.wfile.write(CHUNK)
            time.sleep(1)


def download_weights(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/weights.bin")
    return connection.getresponse().read()


def main():
    server = HTTPServer(("127.0.0.1", 0), ThrottledHandler)
    multiprocessing.get_context("fork").Process(target=server.handle_request, daemon=True).start()
    server.server_close()
    print("ready", flush=True)
    print(len(download_weights(server.server_port)), "bytes")


if __name__ == "__main__":
    main()
