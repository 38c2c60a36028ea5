// The kernels in CUDA C. Each takes its problem's arguments, and then its size.

#define KERNEL extern "C" __global__ void
#define IN(type) const type* __restrict__
#define OUT(type) type* __restrict__
#define INDEX(axis) ((int)(blockIdx.axis * blockDim.axis + threadIdx.axis))

KERNEL saxpy(float a, IN(float) x, OUT(float) y, int n) {
    int i = INDEX(x);
    if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL stencil(IN(float) u, OUT(float) out, int n) {
    int x = INDEX(x), y = INDEX(y), z = INDEX(z);
    if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
    int i = (z * n + y) * n + x, plane = n * n;
    out[i] = 0.4f * u[i]
           + 0.1f * ((u[i - 1] + u[i + 1]) + (u[i - n] + u[i + n]) + (u[i - plane] + u[i + plane]));
}

KERNEL csr(IN(int) offsets, IN(int) columns, IN(float) values, IN(float) x, OUT(float) out, int n) {
    int row = INDEX(x);
    if (row >= n) return;
    float total = 0.0f;
    for (int k = offsets[row], end = offsets[row + 1]; k < end; k++)
        total += values[k] * x[columns[k]];
    out[row] = total;
}

KERNEL mandelbrot(int limit, OUT(int) counts, int n) {
    int column = INDEX(x), row = INDEX(y);
    if (column >= n || row >= n) return;
    float cx = column * (2.5f / n) - 2.0f, cy = row * (2.5f / n) - 1.25f, x = 0.0f, y = 0.0f;
    int count = 0;
    for (; count < limit && x * x + y * y <= 4.0f; count++) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
    }
    counts[row * n + column] = count;
}

__device__ __forceinline__ float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
    float series =
        0.31938153f + k * (-0.35656378f + k * (1.7814779f + k * (-1.821256f + k * 1.3302744f)));
    float tail = 0.39894228f * expf(-0.5f * d * d) * k * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

KERNEL black_scholes(IN(float) spot, IN(float) strike, IN(float) years, float rate,
                     float volatility, OUT(float) prices, int n) {
    int i = INDEX(x);
    if (i >= n) return;
    float spread = volatility * sqrtf(years[i]);
    float drift = (rate + 0.5f * volatility * volatility) * years[i];
    float d = (logf(spot[i] / strike[i]) + drift) / spread;
    float discounted = strike[i] * expf(-rate * years[i]);
    float call = spot[i] * normal_cdf(d) - discounted * normal_cdf(d - spread);
    prices[i] = call;
    prices[n + i] = call - spot[i] + discounted;
}

KERNEL nbody(IN(float4) bodies, float softening, OUT(float) accelerations, int n) {
    int i = INDEX(x);
    if (i >= n) return;
    float4 here = bodies[i];
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
#pragma unroll 8
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float dx = other.x - here.x, dy = other.y - here.y, dz = other.z - here.z;
        float squared = dx * dx + dy * dy + dz * dz + softening;
        float pull = other.w / (squared * sqrtf(squared));
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
    }
    accelerations[i] = ax;
    accelerations[n + i] = ay;
    accelerations[2 * n + i] = az;
}

__device__ __forceinline__ float scene(float x, float y, float z) {
    float up = y - 1.5f, back = z - 4.0f;
    float ring = sqrtf(x * x + up * up) - 1.0f;
    float torus = sqrtf(ring * ring + back * back) - 0.3f;
    float bx = x - 2.0f * floorf(0.5f * x) - 1.0f, bz = z - 2.0f * floorf(0.5f * z) - 1.0f;
    float by = y - 0.4f;
    float ball = sqrtf(bx * bx + by * by + bz * bz) - 0.4f;
    return fminf(fminf(y, torus), ball);
}

KERNEL sphere_tracing(int limit, OUT(float) image, int n) {
    int column = INDEX(x), row = INDEX(y);
    if (column >= n || row >= n) return;
    float u = (column + 0.5f) / n - 0.5f, v = 0.3f - (row + 0.5f) / n;
    float length = sqrtf(u * u + v * v + 1.0f);
    float dx = u / length, dy = v / length, dz = 1.0f / length, depth = 0.0f, shade = 0.0f;
    for (int step = 0; step < limit; step++) {
        float distance = scene(0.3f + depth * dx, 1.8f + depth * dy, depth * dz - 1.0f);
        if (distance < 0.001f || depth > 30.0f) break;
        depth += distance;
    }
    if (depth <= 30.0f) {
        float x = 0.3f + depth * dx, y = 1.8f + depth * dy, z = depth * dz - 1.0f;
        float slope = (scene(x + 0.0048f, y + 0.008f, z - 0.0036f) - scene(x, y, z)) * 100.0f;
        shade = (0.1f + fmaxf(slope, 0.0f)) * expf(-0.08f * depth);
    }
    image[row * n + column] = shade;
}

KERNEL cavity(IN(float) before, float relaxation, OUT(float) after, int n) {
    constexpr int cx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, cy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    constexpr int opposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
    constexpr float axis = 1.0f / 9, diagonal = 1.0f / 36;
    constexpr float weight[9] = {4.0f / 9, axis, axis, axis, axis,
                                 diagonal, diagonal, diagonal, diagonal};
    int x = INDEX(x), y = INDEX(y);
    if (x >= n || y >= n) return;
    float f[9], density = 0.0f;
#pragma unroll
    for (int k = 0; k < 9; k++) {
        int from_x = x - cx[k], from_y = y - cy[k];
        bool is_inside = 0 <= from_x && from_x < n && 0 <= from_y && from_y < n;
        f[k] = before[is_inside ? (k * n + from_y) * n + from_x : (opposite[k] * n + y) * n + x];
        if (from_y == n) f[k] += 6.0f * weight[k] * cx[k] * 0.1f;
        density += f[k];
    }
    float u = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / density;
    float v = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / density;
    float rest = 1.0f - 1.5f * (u * u + v * v);
#pragma unroll
    for (int k = 0; k < 9; k++) {
        float along = cx[k] * u + cy[k] * v;
        float equilibrium = weight[k] * density * (rest + 3.0f * along + 4.5f * along * along);
        after[(k * n + y) * n + x] = f[k] + relaxation * (equilibrium - f[k]);
    }
}

KERNEL axpby(float a, IN(float) x, float b, IN(float) y, OUT(float) out, int n) {
    int i = INDEX(x);
    if (i < n) out[i] = a * x[i] + b * y[i];
}
