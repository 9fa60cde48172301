"""Makes a small check every 5 ms. For each line of input, prints the longest that one has taken."""

import select
import sys
import time
from http.client import HTTPConnection

port, run_id, token = sys.argv[1:]
connection = HTTPConnection("127.0.0.1", int(port))
headers = {"Authorization": f"Bearer {token}"}
longest = 0.0
while True:
    start = time.perf_counter()
    connection.request("POST", f"/v1/runs/{run_id}/check", b'{"tool": "ping"}', headers)
    assert b'"verdict"' in connection.getresponse().read()
    longest = max(longest, time.perf_counter() - start)
    if select.select([sys.stdin], [], [], 0.005)[0]:
        if not sys.stdin.readline():
            break
        print(longest * 1000, flush=True)
        longest = 0.0
