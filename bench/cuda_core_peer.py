"""The build and update benchmarks with cuda.core 1.2 or later. Its figures include the interpreter.

Takes benchmark names, and prints as JSON the figures of those that it can do.
"""

import ctypes
import json
import re
import statistics
import sys
import time

import cuda.core
import numpy
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions
from cuda.core.graph import GraphDefinition

SOURCE = 'extern "C" __global__ void mix(unsigned* cell, unsigned value) { *cell = *cell * 2654435761U + value; }'
WIDTHS = {"chain": 1, "layers": 8}
LARGEST = 10_000
WORD = 4


class Workload:
    """The graph of workload.hpp."""

    def __init__(self, device, kernel, width, size):
        self.kernel = kernel
        self.width = width
        self.config = LaunchConfig(grid=1, block=1)
        self.stream = device.create_stream()
        self.cells = device.allocate(width * WORD, stream=self.stream)
        self.pinned = LegacyPinnedMemoryResource().allocate(width * WORD)
        self.seen = (ctypes.c_uint32 * width).from_address(int(self.pinned.handle))
        self.seen[:] = self.expected = [0] * width
        self.cells.copy_from(self.pinned, stream=self.stream)
        self.stream.sync()
        self.addresses = [int(self.cells.handle) + node % width * WORD for node in range(size)]
        self.values = [numpy.uint32(node + 1) for node in range(size)]
        self.nodes = self.graph = self.definition = None

    def build(self):
        self.definition, nodes, width = GraphDefinition(), [], self.width
        for i, (address, value) in enumerate(zip(self.addresses, self.values)):
            after = self.definition if i < width else nodes[i - width]
            nodes.append(after.launch(self.config, self.kernel, address, value))
            if i >= width > 1:
                nodes[i].pred.add(nodes[i - width - i % width + (i + 1) % width])
        self.nodes, self.graph = nodes, self.definition.instantiate()

    def destroy(self):
        self.nodes = self.graph = self.definition = None

    def change(self, nodes):
        """Moves `nodes` on to others, and gives those new values."""
        nodes[:] = sorted((node + 7919) % len(self.values) for node in nodes)
        for node in nodes:
            self.values[node] += numpy.uint32(1)

    def set(self, views, nodes):
        for node in nodes:
            views[node].update(config=self.config, kernel=self.kernel, args=(self.addresses[node], self.values[node]))

    def run(self):
        start = time.perf_counter_ns()
        self.graph.launch(self.stream)
        launch = (time.perf_counter_ns() - start) / 1e3
        self.pinned.copy_from(self.cells, stream=self.stream)
        for node, value in enumerate(self.values):
            lane = node % self.width
            self.expected[lane] = (self.expected[lane] * 2654435761 + int(value)) % 2**32
        self.stream.sync()
        if list(self.seen) != self.expected:
            raise RuntimeError("cuda.core's output differs from the CPU's")
        return launch


def measure(workload, prepare, work, steps):
    samples, totals = [], []
    for _ in range(steps + 1):
        prepare()
        start = time.perf_counter_ns()
        work()
        samples.append((time.perf_counter_ns() - start) / 1e3)
        totals.append(samples[-1] + workload.run())
    figures = {}
    for name, times in (("cuda_core.host", samples), ("cuda_core.total", totals)):
        q1, median, q3 = statistics.quantiles(times[1:], method="inclusive")
        figures |= {name: median, f"{name}.q1": q1, f"{name}.q3": q3, f"{name}.samples": steps}
    return figures


def measure_update(workload, count):
    workload.build()
    workload.run()
    views = [workload.graph[node] for node in workload.nodes]
    nodes = [i * len(views) // count for i in range(count)]
    steps = 3 if count > 1000 else 15
    return measure(workload, lambda: workload.change(nodes), lambda: workload.set(views, nodes), steps)


def main(names):
    device = Device(0)
    device.set_current()
    program = Program(SOURCE, code_type="c++", options=ProgramOptions(arch=f"sm_{device.arch}"))
    kernel = program.compile("cubin").get_kernel("mix")
    figures = {}
    for name in names:
        match = re.fullmatch(r"(?:build|update)/(\w+)/(\d+)(/one|/100%)?", name)
        if not match or int(match[2]) > LARGEST:
            continue
        workload = Workload(device, kernel, WIDTHS[match[1]], int(match[2]))
        if match[3]:
            figures[name] = measure_update(workload, 1 if match[3] == "/one" else int(match[2]))
        else:
            figures[name] = measure(workload, workload.destroy, workload.build, 3)
    json.dump({"version": cuda.core.__version__, "figures": figures}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1:])
