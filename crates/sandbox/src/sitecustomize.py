"""Has Python trust the HTTP door even where a package brings its own certificates, as Stripe's does.

Python runs this file at its start, since the sandbox's PYTHONPATH leads here.
"""

import os
import sys

FOLDER = os.path.dirname(__file__)


class TrustTheDoor:
    """Waits until `ssl` is imported, so that other programs start as fast as before."""

    def find_spec(self, name, path=None, target=None):
        if name != "ssl":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name)
        if spec is not None:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (run(module), amend(module.SSLContext))
        return spec


def amend(context):
    load = context.load_verify_locations

    def load_verify_locations(self, *given, **named):
        load(self, *given, **named)
        load(self, os.path.join(os.path.dirname(FOLDER), "ca.pem"))

    context.load_verify_locations = load_verify_locations


sys.meta_path.insert(0, TrustTheDoor())

# This file hides any other of its name, so it runs that one too.
sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = this
