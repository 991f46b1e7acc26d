/* What a random program is written in, for the GPU and for the host. */

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long u64;
typedef long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

#define VECTOR(type, n) typedef type type##x##n __attribute__((vector_size(n * sizeof(type))));
VECTOR(u8, 4) VECTOR(i8, 4) VECTOR(u16, 2) VECTOR(i16, 2) VECTOR(i16, 4) VECTOR(u32, 2)
VECTOR(i32, 4) VECTOR(u64, 2) VECTOR(f16, 2) VECTOR(f16, 4) VECTOR(f32, 2) VECTOR(f32, 4)
VECTOR(f64, 2) VECTOR(u32, 16) VECTOR(f32, 16) VECTOR(u64, 8) VECTOR(u16, 8)

typedef union { u8 bytes[16]; u64x2 aligned; } Slot;

#define FUNCTION static __attribute__((noinline))
#define AS(to, from, x) (((union { from given; to taken; }){x}).taken)
#define ROUNDED(name, x) \
    _Generic(x, f64: __builtin_##name(x), default: __builtin_##name##f(x))

#ifdef __AMDGCN__

#define KERNEL(name, ...) \
    __attribute__((amdgpu_kernel, visibility("protected"))) void name(__VA_ARGS__)
#define ITEM(axis) __builtin_amdgcn_workitem_id_##axis()
#define GROUP(axis) __builtin_amdgcn_workgroup_id_##axis()
#define BLOCK(axis) __builtin_amdgcn_workgroup_size_##axis()
#define GRID(axis) (__builtin_amdgcn_grid_size_##axis() / BLOCK(axis))
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define BARRIER() \
    (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
     __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))

#define ATOMIC(name, p, x) __scoped_atomic_##name(p, x, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
#define COMPARE_AND_SWAP(p, expected, x) __sync_val_compare_and_swap(p, expected, x)

#define FMA(a, b, c) __builtin_elementwise_fma(a, b, c)
#define SQRT(a) __builtin_elementwise_sqrt(a)
#define FMIN(a, b) __builtin_elementwise_minimumnum(a, b)
#define FMAX(a, b) __builtin_elementwise_maximumnum(a, b)
#define MINIMUM(a, b) __builtin_elementwise_minimum(a, b)
#define MAXIMUM(a, b) __builtin_elementwise_maximum(a, b)
#define MIN(a, b) __builtin_elementwise_min(a, b)
#define MAX(a, b) __builtin_elementwise_max(a, b)
#define ADD_SAT(a, b) __builtin_elementwise_add_sat(a, b)
#define SUB_SAT(a, b) __builtin_elementwise_sub_sat(a, b)
#define REVERSE(a) __builtin_elementwise_bitreverse(a)
#define EACH(function, a, b) function(a, b)
#define EACH_FMA FMA

#else

/* A work-item is a coroutine, and runs until it ends or reaches a barrier. */
struct Triple { u32 x, y, z; };
extern struct Triple item, group, block, grid;
void barrier(void);

#define KERNEL(name, ...) void name(__VA_ARGS__)
#define ITEM(axis) item.axis
#define GROUP(axis) group.axis
#define BLOCK(axis) block.axis
#define GRID(axis) grid.axis
#define SHARED static
#define BARRIER barrier

#define ATOMIC(name, p, x) \
    ({ __auto_type place = p; __typeof__(*place) old = *place, by = x; *place = name(old, by); old; })
#define fetch_add(old, x) old + x
#define fetch_sub(old, x) old - x
#define fetch_and(old, x) old & x
#define fetch_or(old, x) old | x
#define fetch_xor(old, x) old ^ x
#define fetch_min MIN
#define fetch_max MAX
#define exchange_n(old, x) x
#define COMPARE_AND_SWAP(p, expected, x) __sync_val_compare_and_swap(p, expected, x)

/* A double holds enough of a half's product and sum that rounding twice is harmless. */
#define FMA(a, b, c) _Generic(a, f32: __builtin_fmaf(a, b, c), default: __builtin_fma(a, b, c))
#define SQRT(a) ROUNDED(sqrt, a)
#define IS_BELOW(a, b) (a < b || (a == b && __builtin_signbit((f64)a)))
#define FMIN(a, b) (b != b || IS_BELOW(a, b) ? a : b)
#define FMAX(a, b) (b != b || IS_BELOW(b, a) ? a : b)
#define MINIMUM(a, b) (a != a || IS_BELOW(a, b) ? a : b)
#define MAXIMUM(a, b) (a != a || IS_BELOW(b, a) ? a : b)
#define MIN(a, b) (a < b ? a : b)
#define MAX(a, b) (a > b ? a : b)
#define IS_SIGNED(a) ((__typeof__(a))-1 < 0)
#define HIGHEST(a) (((__int128)1 << (8 * sizeof a - IS_SIGNED(a))) - 1)
#define SATURATED(a, x) MAX(MIN((x), HIGHEST(a)), (IS_SIGNED(a) ? ~HIGHEST(a) : 0))
#define ADD_SAT(a, b) SATURATED(a, (__int128)a + b)
#define SUB_SAT(a, b) SATURATED(a, (__int128)a - b)
#define REVERSE(a) \
    ({ u64 r = 0; for (u32 n = 0; n < 8 * sizeof a; n++) r = r << 1 | (a >> n & 1); r; })
#define BY_ELEMENT(a, element) \
    ({ __typeof__(a) r; for (u32 n = 0; n < sizeof a / sizeof a[0]; n++) r[n] = element; r; })
#define EACH(function, a, b) BY_ELEMENT(a, function(a[n], b[n]))
#define EACH_FMA(a, b, c) BY_ELEMENT(a, FMA(a[n], b[n], c[n]))

#endif
