// Kernels that show how a launch reaches them.
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define ITEM(axis) __builtin_amdgcn_workitem_id_##axis()
#define GROUP(axis) __builtin_amdgcn_workgroup_id_##axis()
#define SIZE(axis) __builtin_amdgcn_workgroup_size_##axis()
#define GRID(axis) __builtin_amdgcn_grid_size_##axis()
#define GLOBAL(axis) (GROUP(axis) * SIZE(axis) + ITEM(axis))

DEVICE static void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL places(unsigned *out) {
  unsigned at = GLOBAL(x) + GRID(x) * (GLOBAL(y) + GRID(y) * GLOBAL(z));
  out[at] = GLOBAL(x) | GLOBAL(y) << 8 | GLOBAL(z) << 16;
}

struct Mixed { char small; double large; int *pointer; short last; };

KERNEL values(double *out, char a, long b, float c, double d, Mixed e, int *nothing) {
  out[0] = a, out[1] = b, out[2] = c, out[3] = d;
  out[4] = e.small, out[5] = e.large, out[6] = *e.pointer, out[7] = e.last, out[8] = !nothing;
}

KERNEL same(int *out, int *a, int *b) { *out = a == b; }

__attribute__((constant)) int weights[4] = {1, 2, 3, 4};
namespace counters { DEVICE long total; }
DEVICE long *where = &counters::total;

KERNEL weigh() { __atomic_fetch_add(where, weights[ITEM(x) % 4], __ATOMIC_RELAXED); }

extern __attribute__((shared)) int dynamic[];

KERNEL reverse(int *data) {
  dynamic[ITEM(x)] = data[GLOBAL(x)];
  barrier();
  data[GLOBAL(x)] = dynamic[SIZE(x) - 1 - ITEM(x)];
}

KERNEL copy(int *out, const int *in, long shift) { out[GLOBAL(x)] = in[GLOBAL(x) + shift]; }

KERNEL tickets(int *counter, int *out) {
  out[GLOBAL(x)] = __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

// The first workgroup waits for the last, whose code comes later.
KERNEL spin(int *flag, int *out) {
  if (GROUP(x) == 0) {
    while (!__atomic_load_n(flag, __ATOMIC_RELAXED)) {}
    *out = 1;
  }
  asm volatile("s_nop 0" ::: "memory");
  if (GROUP(x) == 1) __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
}

KERNEL collatz(unsigned *out) {
  unsigned steps = 0;
  for (unsigned n = GLOBAL(x) + 1; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  out[GLOBAL(x)] = steps;
}

KERNEL picky(int *in) { if (in[GLOBAL(x)] < 0) __builtin_trap(); }

KERNEL jump(void (*function)()) { function(); }

extern "C" DEVICE __attribute__((noinline, used)) int depth(int n) {
  volatile int frame[64];
  frame[n % 64] = n;
  return n ? depth(n - 1) + frame[n % 64] : 0;
}

KERNEL recurse(int *out, int n) { *out = depth(n); }

extern "C" DEVICE __attribute__((noinline, used)) double scaled(const float *table, int at, double by) {
  return table[at] * by;
}
