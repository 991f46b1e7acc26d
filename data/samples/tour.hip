// Kernels for the tour: a loop, nested calls, a selector and a call that leaves the object.
// No HIP header is needed, so any clang with the AMDGPU back end builds this file.

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define HELPER static __device__ __attribute__((noinline))

static __device__ unsigned lane() { return __builtin_amdgcn_workitem_id_x(); }
static __device__ unsigned item() { return __builtin_amdgcn_workgroup_id_x() * 256 + lane(); }

// A loop, and no call.
__global__ void saxpy(float a, const float *x, float *y, unsigned count, unsigned stride) {
  for (unsigned i = item(); i < count; i += stride)
    y[i] = a * x[i] + y[i];
}

HELPER float square(float x) { return x * x; }
HELPER float relu(float x) { return x > 0 ? x : 0; }
HELPER float softsign(float x) { return x * __builtin_amdgcn_rcpf(1 + __builtin_fabsf(x)); }

// Calls twice, so it has to keep its own return address in VGPR lanes.
HELPER float length(float x, float y) { return __builtin_amdgcn_sqrtf(square(x) + square(y)); }

__global__ void lengths(const float *x, const float *y, float *out, unsigned count) {
  unsigned i = item();
  if (i < count)
    out[i] = length(x[i], y[i]);
}

// A selector: one call site with two possible targets.
__global__ void activate(float *values, int smooth) {
  float (*activation)(float) = smooth ? softsign : relu;
  asm("" : "+s"(activation)); // keeps the compiler from making two direct calls of it
  values[item()] = activation(values[item()]);
}

// Defined in another code object, so the call goes through the GOT.
extern "C" __device__ __attribute__((visibility("default"))) void report_fault(unsigned index);

__global__ void validate(const float *values) {
  if (values[item()] != values[item()])
    report_fault(item());
}

// Nested loops, LDS and a tile of accumulators: something to measure register pressure on.
// With MAX_VGPRS it has too few registers, and spills.
#ifdef MAX_VGPRS
__attribute__((amdgpu_num_vgpr(MAX_VGPRS)))
#endif
__global__ __attribute__((amdgpu_flat_work_group_size(256, 256))) void
matmul(const float *a, const float *b, float *c, unsigned n) {
  constexpr unsigned TILE = 4, DEPTH = 16;
  __shared__ float rows[DEPTH][64], columns[DEPTH][64];
  unsigned x = lane() % 16 * TILE, y = lane() / 16 * TILE;
  unsigned left = __builtin_amdgcn_workgroup_id_x() * 64, top = __builtin_amdgcn_workgroup_id_y() * 64;
  float sum[TILE][TILE] = {};
  for (unsigned base = 0; base < n; base += DEPTH) {
#pragma nounroll
    for (unsigned i = lane(); i < DEPTH * 64; i += 256) {
      rows[i / 64][i % 64] = a[(top + i % 64) * n + base + i / 64];
      columns[i / 64][i % 64] = b[(base + i / 64) * n + left + i % 64];
    }
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
#pragma nounroll
    for (unsigned k = 0; k < DEPTH; ++k)
      for (unsigned i = 0; i < TILE; ++i)
        for (unsigned j = 0; j < TILE; ++j)
          sum[i][j] += rows[k][y + i] * columns[k][x + j];
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
  }
  for (unsigned i = 0; i < TILE; ++i)
    for (unsigned j = 0; j < TILE; ++j)
      c[(top + y + i) * n + left + x + j] = sum[i][j];
}
