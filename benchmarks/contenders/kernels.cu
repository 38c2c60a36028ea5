// The kernels in CUDA C. Each takes its problem's arguments, and then its size.

#define KERNEL extern "C" __global__ void
#define IN(type) const type* __restrict__
#define OUT(type) type* __restrict__
#define INDEX(axis) ((int)(blockIdx.axis * blockDim.axis + threadIdx.axis))

// A thread takes four elements. It is the limit that the kernels bound by memory are held to.
KERNEL copy(IN(float) x, OUT(float) out, int n) {
    int i = INDEX(x);
    if (i < n / 4) ((float4*)out)[i] = ((const float4*)x)[i];
    if (i < n % 4) out[n - 1 - i] = x[n - 1 - i];
}

KERNEL saxpy(float a, IN(float) x, OUT(float) y, int n) {
    int i = INDEX(x);
    if (i < n) y[i] = a * x[i] + y[i];
}

__device__ __forceinline__ void move(float dt, OUT(float) velocities, OUT(float) positions,
                                     int first, int stride) {
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        int at = first + axis * stride;
        float velocity = velocities[at] + dt * (axis == 1 ? -9.8f : 0.0f);
        float moved = positions[at] + dt * velocity;
        if (moved < 0.0f || moved > 1.0f) velocity = -velocity;
        velocities[at] = velocity;
        positions[at] += dt * velocity;
    }
}

KERNEL particles(float dt, OUT(float) velocities, OUT(float) positions, int n) {
    if (INDEX(x) < n) move(dt, velocities, positions, 3 * INDEX(x), 1);
}

KERNEL particles_soa(float dt, OUT(float) velocities, OUT(float) positions, int n) {
    if (INDEX(x) < n) move(dt, velocities, positions, INDEX(x), n);
}

KERNEL stencil_2d(IN(float) u, OUT(float) out, int n) {
    int x = INDEX(x), y = INDEX(y), i = y * n + x;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
    out[i] = 0.6f * u[i] + 0.1f * ((u[i - 1] + u[i + 1]) + (u[i - n] + u[i + n]));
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

KERNEL histogram(IN(float) values, OUT(int) counts, int n) {
    int i = INDEX(x);
    if (i < n) atomicAdd(&counts[min(max((int)(values[i] * 256.0f), 0), 255)], 1);
}

KERNEL particle_to_grid(IN(float) positions, IN(float) velocities, IN(float) affine,
                        OUT(float) grid, int count, int n) {
    int p = INDEX(x);
    if (p >= count) return;
    int base[3];
    float offset[3], w[3][3], spacing = 1.0f / n;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        float scaled = positions[3 * p + axis] * n;
        base[axis] = (int)(scaled - 0.5f);
        float t = offset[axis] = scaled - base[axis];
        w[axis][0] = 0.5f * (1.5f - t) * (1.5f - t);
        w[axis][1] = 0.75f - (t - 1.0f) * (t - 1.0f);
        w[axis][2] = 0.5f * (t - 0.5f) * (t - 0.5f);
    }
#pragma unroll
    for (int step = 0; step < 27; step++) {
        int i = step / 9, j = step / 3 % 3, k = step % 3;
        float dx = (i - offset[0]) * spacing, dy = (j - offset[1]) * spacing;
        float dz = (k - offset[2]) * spacing, weight = w[0][i] * w[1][j] * w[2][k];
        float* node = grid + 4 * (((base[0] + i) * n + base[1] + j) * n + base[2] + k);
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            const float* c = affine + 9 * p + 3 * axis;
            float shift = c[0] * dx + c[1] * dy + c[2] * dz;
            atomicAdd(node + axis, weight * (velocities[3 * p + axis] + shift));
        }
        atomicAdd(node + 3, weight);
    }
}

__device__ __forceinline__ float uniform(unsigned h) {
    h = (h ^ (h >> 16)) * 0x7FEB352Du;
    h = (h ^ (h >> 15)) * 0x846CA68Bu;
    return ((h ^ (h >> 16)) >> 8) * 0x1p-24f;
}

KERNEL monte_carlo(int samples, OUT(float) means, int n) {
    int i = INDEX(x);
    if (i >= n) return;
    float total = 0.0f;
    for (int sample = 0; sample < samples; sample++) {
        unsigned counter = 2u * ((unsigned)i * samples + sample);
        float x = uniform(counter), y = uniform(counter + 1);
        if (x * x + y * y < 1.0f) total += sqrtf(1.0f - (x * x + y * y));
    }
    means[i] = total / samples;
}

KERNEL ray_march(cudaTextureObject_t volume, int steps, OUT(float) image, int n, int side) {
    int column = INDEX(x), row = INDEX(y);
    if (column >= n || row >= n) return;
    float u = (column + 0.5f) / n, v = (row + 0.5f) / n, pace = 1.0f / steps, last = side - 1;
    float du = (0.3f - 0.4f * u) * pace, dv = (0.2f - 0.4f * v) * pace, clear = 1.0f, light = 0.0f;
    for (int step = 0; step < steps && clear >= 0.02f; step++) {
        float density = tex3D<float>(volume, (u + step * du) * last + 0.5f,
                                     (v + step * dv) * last + 0.5f, step * pace * last + 0.5f);
        float absorbed = clear * density * (10.0f * pace);
        light += absorbed * density;
        clear -= absorbed;
    }
    image[row * n + column] = light;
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

template <class Real>
__device__ __forceinline__ Real normal_cdf(Real d) {
    Real k = 1.0f / (1.0f + 0.2316419f * fabs(d));
    Real series =
        0.31938153f + k * (-0.35656378f + k * (1.7814779f + k * (-1.821256f + k * 1.3302744f)));
    Real tail = 0.39894228f * exp(-0.5f * d * d) * k * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

#define BLACK_SCHOLES(name, Real)                                                       \
    KERNEL name(IN(Real) spot, IN(Real) strike, IN(Real) years, float rate,             \
                float volatility, OUT(Real) prices, int n) {                            \
        int i = INDEX(x);                                                               \
        if (i >= n) return;                                                             \
        Real spread = volatility * sqrt(years[i]);                                      \
        Real drift = (rate + 0.5f * volatility * volatility) * years[i];                \
        Real d = (log(spot[i] / strike[i]) + drift) / spread;                           \
        Real discounted = strike[i] * exp(-rate * years[i]);                            \
        Real call = spot[i] * normal_cdf(d) - discounted * normal_cdf(d - spread);      \
        prices[i] = call;                                                               \
        prices[n + i] = call - spot[i] + discounted;                                    \
    }

BLACK_SCHOLES(black_scholes, float)
BLACK_SCHOLES(black_scholes_f64, double)

template <class Real>
struct __align__(16) Body {
    Real x, y, z, mass;
};

#define NBODY(name, Real)                                                               \
    KERNEL name(IN(Body<Real>) bodies, float softening, OUT(Real) accelerations, int n) { \
        int i = INDEX(x);                                                               \
        if (i >= n) return;                                                             \
        Body<Real> here = bodies[i];                                                    \
        Real ax = 0.0f, ay = 0.0f, az = 0.0f;                                           \
        _Pragma("unroll 8") for (int j = 0; j < n; j++) {                               \
            Body<Real> other = bodies[j];                                               \
            Real dx = other.x - here.x, dy = other.y - here.y, dz = other.z - here.z;   \
            Real squared = dx * dx + dy * dy + dz * dz + softening;                     \
            Real pull = other.mass / (squared * sqrt(squared));                         \
            ax += dx * pull, ay += dy * pull, az += dz * pull;                          \
        }                                                                               \
        accelerations[i] = ax, accelerations[n + i] = ay, accelerations[2 * n + i] = az; \
    }

NBODY(nbody, float)
NBODY(nbody_f64, double)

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

__device__ __forceinline__ int wrapped(int index, int n) {
    return index < 0 ? index + n : index >= n ? index - n : index;
}

KERNEL d3q19(IN(int) cx, IN(int) cy, IN(int) cz, IN(float) weights, float relaxation,
             IN(float) before, OUT(float) after, int n) {
    int cells = n * n * n, cell = INDEX(x), x = cell % n, y = cell / n % n, z = cell / (n * n);
    if (cell >= cells) return;
    float f[19], density = 0.0f, u = 0.0f, v = 0.0f, w = 0.0f;
#pragma unroll
    for (int k = 0; k < 19; k++) {
        int row = wrapped(z - cz[k], n) * n + wrapped(y - cy[k], n);
        f[k] = before[k * cells + row * n + wrapped(x - cx[k], n)];
        density += f[k];
        u += f[k] * cx[k], v += f[k] * cy[k], w += f[k] * cz[k];
    }
    u /= density, v /= density, w /= density;
    float rest = 1.0f - 1.5f * (u * u + v * v + w * w);
#pragma unroll
    for (int k = 0; k < 19; k++) {
        float along = u * cx[k] + v * cy[k] + w * cz[k];
        float equilibrium = weights[k] * density * (rest + 3.0f * along + 4.5f * along * along);
        after[k * cells + cell] = f[k] + relaxation * (equilibrium - f[k]);
    }
}

KERNEL axpby(float a, IN(float) x, float b, IN(float) y, OUT(float) out, int n) {
    int i = INDEX(x);
    if (i < n) out[i] = a * x[i] + b * y[i];
}
