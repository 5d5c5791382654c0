"""pyopencl's arrays, reductions, scans and SVM, checked against numpy."""

import unittest

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from pyopencl import clmath
from pyopencl.algorithm import RadixSort, copy_if
from pyopencl.reduction import ReductionKernel
from pyopencl.scan import ExclusiveScanKernel, InclusiveScanKernel
from pyopencl.tools import SVMAllocator

# Prime, and large enough for several work-groups and a second reduction stage.
COUNT = 100_003

(PLATFORM,) = cl.get_platforms()
CONTEXT = cl.Context(PLATFORM.get_devices())
QUEUE = cl.CommandQueue(CONTEXT)

assert_equal = np.testing.assert_array_equal


def integers(dtype=np.int32):
    return np.random.default_rng(1).integers(-1000, 1000, COUNT).astype(dtype)


class Arrays(unittest.TestCase):
    def test_arithmetic_in_each_type(self):
        for dtype in (np.int16, np.int64, np.float32, np.float64):
            host = integers(dtype)
            device = cl_array.to_device(QUEUE, host)
            assert_equal((device + device + 3).get(), host + host + 3)

    def test_math_functions(self):
        host = integers(np.float64) / 7
        device = cl_array.to_device(QUEUE, host)
        np.testing.assert_allclose(clmath.sin(device).get(), np.sin(host), atol=1e-15)
        np.testing.assert_allclose(clmath.exp(device).get(), np.exp(host), rtol=1e-15)

    def test_slices_fills_and_copies(self):
        host = integers()
        device = cl_array.to_device(QUEUE, host)
        for array in (host, device):
            array[5:1001].fill(7)
            array[2000:3000] = array[50_001:51_001]
        assert_equal(device.copy().get(), host)


class Reductions(unittest.TestCase):
    def test_built_in(self):
        host = integers(np.int64)
        device = cl_array.to_device(QUEUE, host)
        self.assertEqual(cl_array.sum(device).get(), host.sum())
        self.assertEqual(cl_array.max(device).get(), host.max())
        self.assertEqual(cl_array.dot(device, device).get(), host.dot(host))

    def test_custom(self):
        host = integers()
        parity = ReductionKernel(
            CONTEXT, np.int32, "0", "a ^ b", "x[i] * i", "const int *x"
        )
        expected = np.bitwise_xor.reduce(host * np.arange(COUNT, dtype=np.int32))
        self.assertEqual(parity(cl_array.to_device(QUEUE, host)).get(), expected)


class Scans(unittest.TestCase):
    def test_prefix_sums(self):
        host = integers()
        for kind, own in ((InclusiveScanKernel, 0), (ExclusiveScanKernel, host)):
            device = cl_array.to_device(QUEUE, host)
            kind(CONTEXT, np.int32, "a + b", "0")(device)
            assert_equal(device.get(), host.cumsum() - own)

    def test_compaction(self):
        host = integers()
        kept, count, _ = copy_if(cl_array.to_device(QUEUE, host), "ary[i] > 300")
        assert_equal(kept.get()[: count.get()], host[host > 300])

    def test_radix_sort(self):
        host = integers() + 1000
        sort = RadixSort(CONTEXT, "int *x", key_expr="x[i]", sort_arg_names=["x"])
        (result,), _ = sort(cl_array.to_device(QUEUE, host), key_bits=12)
        assert_equal(result.get(), np.sort(host))


class SharedVirtualMemory(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        source = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }"
        cls.program = cl.Program(CONTEXT, source).build()

    def test_coarse_grain(self):
        host = integers()
        svm = cl.SVM(cl.csvm_empty(CONTEXT, COUNT, np.int32))
        with svm.map_rw(QUEUE) as view:
            view[:] = host
        self.program.twice(QUEUE, (COUNT,), None, svm)
        with svm.map_ro(QUEUE) as view:
            assert_equal(view, 2 * host)

    def test_fine_grain(self):
        shared = cl.fsvm_empty(CONTEXT, COUNT, np.int32)
        shared[:] = integers()
        self.program.twice(QUEUE, (COUNT,), None, cl.SVM(shared)).wait()
        assert_equal(shared, 2 * integers())

    def test_fill_and_copy(self):
        svm = cl.SVM(cl.csvm_empty(CONTEXT, COUNT, np.int32))
        cl.enqueue_svm_memfill(QUEUE, svm, np.array([-5], np.int32))
        host = integers()
        cl.enqueue_copy(QUEUE, host, svm)
        assert_equal(host, np.full(COUNT, -5))

    def test_arrays_in_svm(self):
        host = integers(np.int64)
        allocator = SVMAllocator(CONTEXT, queue=QUEUE)
        device = cl_array.to_device(QUEUE, host, allocator=allocator)
        self.assertEqual(cl_array.sum(device + device).get(), 2 * host.sum())


if __name__ == "__main__":
    unittest.main()
