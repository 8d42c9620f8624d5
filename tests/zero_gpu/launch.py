"""Runs app.py as a Space does, under the real `spaces`, and notes what it does in the file that is its argument.

Only what needs a real GPU is replaced, and only in a worker to which the scheduler lends the GPU named "cpu".
"""

import functools
import ipaddress
import os
import runpy
import sys
from pathlib import Path

import gradio.http_server

SERVER, LOG = os.getpid(), Path(sys.argv[1])


def note(*words):
    with LOG.open("a") as log:
        print(*words, file=log)


def watch(event, arguments):
    if event == "import" and arguments[0] in ("torch", "transformers"):
        note("import", arguments[0])
    if event in ("socket.connect", "socket.bind", "socket.getaddrinfo"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple) and not is_loopback(address[0]):
            note("outside", event, address[:2])
            raise OSError("The tests stay on loopback.")


def is_loopback(host):
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def unpack_on_cpu(callback):
    """`spaces` has moved the weights to its own file, and left empty tensors in the modules."""
    import torch
    from spaces.zero.torch import patching

    (pack,) = patching.tensor_packs
    with Path(pack.path()).open("rb") as file:
        for shape, size, padded in [*(entry for batch in pack.batches for entry in batch), *pack.big_tensors]:
            content = torch.frombuffer(bytearray(file.read(padded))[:size], dtype=shape.dtype) if size else shape
            for empty in pack.fakes[shape]:
                empty.data = content.as_strided(shape.shape, shape.stride())


def lend(real_init, uuid):
    if uuid != "cpu":
        # So that the real start fails on a machine with a GPU too.
        return real_init("")
    from camo_space.runtime import eager

    sys.modules["spaces.zero.torch"].move = unpack_on_cpu
    run = eager.run_module

    def run_on_cpu(module, inputs, device, *, half):
        return tuple(array.astype("float16") if half else array for array in run(module, inputs, "cpu", half=False))

    eager.run_module = run_on_cpu


def after_fork():
    if gpu := sys.modules.get("spaces.zero.torch"):
        gpu.init = functools.partial(lend, getattr(gpu, "init", None))


def note_passes():
    from camo_space.runtime.networks import ImageEncoder

    encode = ImageEncoder.__call__

    def noted(self, pixels):
        note("server" if os.getpid() == SERVER else "worker", self.runtime.device, self.name)
        return encode(self, pixels)

    ImageEncoder.__call__ = noted


sys.addaudithook(watch)
os.register_at_fork(after_in_child=after_fork)
# The platform's hot reloader would take code from anyone on the network.
gradio.http_server.watchfn_spaces = lambda reloader: None
note_passes()
runpy.run_path(str(Path(__file__).parents[2] / "app.py"), run_name="__main__")
