"""Checks a delivery with the Standard Webhooks library, and prints its link."""

import json
import os

from standardwebhooks import Webhook

webhook = Webhook(os.environ["SECRET"])
message = webhook.verify(os.environ["BODY"], json.loads(os.environ["HEADERS"]))
print(message["data"]["url"])
