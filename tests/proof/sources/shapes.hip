// Virtual calls, templates and lambdas, with no HIP header.
#define DEVICE __attribute__((device, noinline))
#define KERNEL extern "C" __attribute__((global)) void

DEVICE static float checked(float value) {
    if (value < 0) __builtin_trap();
    return value;
}

struct Shape {
    DEVICE virtual float area() const { return 0; }
    DEVICE virtual float scaled(float by) const { return checked(by) * area(); }
};

struct Square : Shape {
    float side;
    DEVICE explicit Square(float side) : side(checked(side)) {}
    DEVICE float area() const override { return side * side; }
};

struct Circle : Shape {
    float radius;
    DEVICE explicit Circle(float radius) : radius(checked(radius)) {}
    DEVICE float area() const override { return 3.14159f * radius * radius; }
};

template <typename F> DEVICE static float fold(const float *data, int n, F f) {
    if (n < 2) return f(data[0]);
    return fold(data, n / 2, f) + fold(data + n / 2, n - n / 2, f);
}

KERNEL areas(float *data, int n) {
    int lane = __builtin_amdgcn_workitem_id_x();
    Square square(data[lane]);
    Circle circle(data[lane + 1]);
    const Shape *shape = data[lane] > 1 ? static_cast<Shape *>(&square) : &circle;
    data[lane] = fold(data, n, [shape](float by) { return shape->scaled(by); });
}
