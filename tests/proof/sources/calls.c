/* Call-heavy device code: recursion, pointers, switches, spills and a printf-like helper. */

#define HELPER __attribute__((noinline)) static
#define EXPORT __attribute__((noinline, visibility("protected")))
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define LANE ((int)__builtin_amdgcn_workitem_id_x())

typedef int (*unary)(int);
extern int imported(int) __attribute__((visibility("default")));

HELPER int triple(int x) { return 3 * x + 1; }
HELPER int halve(int x) { return x / 2; }
HELPER int square(int x) { return x * x; }
HELPER int negate(int x) { return -x; }
static unary const steps[] = {triple, halve, square, negate};

HELPER int collatz(int x, int limit) {
    int count = 0;
    while (x != 1 && count < limit) {
        x = x & 1 ? triple(x) : halve(x);
        if (x < 0) break;
        count++;
    }
    return count;
}

HELPER int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + collatz(fibonacci(n - 2), n); }

HELPER int odd(int n);
HELPER int even(int n) { return n == 0 ? 1 : square(odd(n - 1)); }
HELPER int odd(int n) { return n == 0 ? 0 : triple(even(n - 1)); }

HELPER int forward(int x) { return collatz(x + 1, 100); }
HELPER int twice(unary f, int x) { return f(f(x)) + x; }

HELPER int dispatch(int op, int x) {
    switch (op) {
    case 0: return triple(x);
    case 1: return halve(x) + op;
    case 2: x = square(x); /* falls through */
    case 5: return negate(x) ^ x;
    case 9: return fibonacci(x);
    case 11: __builtin_trap();
    default: return forward(x) + forward(op);
    }
}

#define EIGHT(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7)
#define MANY(F) EIGHT(F, 1) EIGHT(F, 2) EIGHT(F, 3) EIGHT(F, 4) EIGHT(F, 5) EIGHT(F, 6)
#define LOAD(n) int a##n = data[n], u##n = __builtin_amdgcn_readfirstlane(data[100 + n]);
#define STORE(n) data[n] = a##n * x + u##n;

HELPER int crowded(volatile int *data, int x) {
    MANY(LOAD)
    for (int i = 0; i < x; i++)
        if (data[i]) x -= dispatch(i, x);
    MANY(STORE)
    return x;
}

HELPER int with_array(int x, int n) {
    volatile int local[16] __attribute__((aligned(128)));
    for (int i = 0; i < n; i++) local[i & 15] = triple(x + i);
    return local[x & 15];
}

HELPER char *put_number(char *out, int value) {
    if (value > 9) out = put_number(out, value / 10);
    *out = '0' + value % 10;
    return out + 1;
}

HELPER int format(char *out, const char *pattern, ...) {
    char *start = out;
    __builtin_va_list arguments;
    __builtin_va_start(arguments, pattern);
    for (; *pattern; pattern++) {
        if (*pattern == '%') out = put_number(out, __builtin_va_arg(arguments, int));
        else *out++ = *pattern;
    }
    __builtin_va_end(arguments);
    return out - start;
}

EXPORT int library_entry(int x) { return imported(even(x)) + with_array(x, imported(x)); }

KERNEL direct(int *data, char *text, int n) {
    int x = data[LANE];
    x = crowded(data, fibonacci(x)) + with_array(x, n) + odd(n);
    data[LANE] = format(text, "lane % has %", LANE, x) + library_entry(x);
}

KERNEL indirect(int *data, int n) {
    int x = data[LANE];
    x = steps[n & 3](x) + steps[x & 3](n);
    data[LANE] = twice(x & 1 ? triple : square, x) + twice(n ? halve : negate, n);
}
