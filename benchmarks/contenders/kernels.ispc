// The compute-bound kernels in ISPC. Each takes its problem's arguments, and then its size.

#define TASKS 128
#define FIRST(n) ((uniform int)((uniform int64)(n) * taskIndex / taskCount))
#define END(n) ((uniform int)((uniform int64)(n) * (taskIndex + 1) / taskCount))

task void mandelbrot_rows(uniform int limit, uniform int counts[], uniform int n) {
    for (uniform int row = FIRST(n); row < END(n); row++) {
        foreach (column = 0 ... n) {
            float cx = column * (2.5f / n) - 2, cy = row * (2.5f / n) - 1.25f, x = 0, y = 0;
            int count = 0;
            for (; count < limit && x * x + y * y <= 4; count++) {
                unmasked {
                    float next = x * x - y * y + cx;
                    y = 2 * x * y + cy;
                    x = next;
                }
            }
            counts[row * n + column] = count;
        }
    }
}

export void mandelbrot(uniform int limit, uniform int counts[], uniform int n) {
    launch[TASKS] mandelbrot_rows(limit, counts, n);
}

// ISPC 1.17 has no templates.
#define BLACK_SCHOLES(name, real)                                                               \
    static inline real normal_cdf(real d) {                                                     \
        real k = 1 / (1 + 0.2316419f * abs(d));                                                 \
        real series = 1.7814779f + k * (-1.821256f + k * 1.3302744f);                           \
        series = 0.31938153f + k * (-0.35656378f + k * series);                                 \
        real tail = 0.39894228f * exp(-0.5f * d * d) * k * series;                              \
        return select(d > 0, 1 - tail, tail);                                                   \
    }                                                                                           \
    task void name##_part(uniform real spot[], uniform real strike[], uniform real years[],     \
                          uniform float rate, uniform float volatility, uniform real prices[],  \
                          uniform int n) {                                                      \
        foreach (i = FIRST(n) ... END(n)) {                                                     \
            real spread = volatility * sqrt(years[i]);                                          \
            real drift = (rate + 0.5f * volatility * volatility) * years[i];                    \
            real d = (log(spot[i] / strike[i]) + drift) / spread;                               \
            real discounted = strike[i] * exp(-rate * years[i]);                                \
            real call = spot[i] * normal_cdf(d) - discounted * normal_cdf(d - spread);          \
            prices[n + i] = call - spot[i] + discounted;                                        \
            prices[i] = call;                                                                   \
        }                                                                                       \
    }                                                                                           \
    export void name(uniform real spot[], uniform real strike[], uniform real years[],          \
                     uniform float rate, uniform float volatility, uniform real prices[],       \
                     uniform int n) {                                                           \
        launch[TASKS] name##_part(spot, strike, years, rate, volatility, prices, n);            \
    }

BLACK_SCHOLES(black_scholes, float)
BLACK_SCHOLES(black_scholes_f64, double)

#define NBODY(name, real)                                                                       \
    task void name##_part(uniform real bodies[], uniform float softening,                       \
                          uniform real accelerations[], uniform int n) {                        \
        foreach (i = FIRST(n) ... END(n)) {                                                     \
            real x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2];               \
            real ax = 0, ay = 0, az = 0;                                                        \
            for (uniform int j = 0; j < n; j++) {                                               \
                real dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y;                        \
                real dz = bodies[4 * j + 2] - z;                                                \
                real squared = dx * dx + dy * dy + dz * dz + softening;                         \
                real pull = bodies[4 * j + 3] / (squared * sqrt(squared));                      \
                ax += dx * pull;                                                                \
                ay += dy * pull;                                                                \
                az += dz * pull;                                                                \
            }                                                                                   \
            accelerations[i] = ax;                                                              \
            accelerations[n + i] = ay;                                                          \
            accelerations[2 * n + i] = az;                                                      \
        }                                                                                       \
    }                                                                                           \
    export void name(uniform real bodies[], uniform float softening,                            \
                     uniform real accelerations[], uniform int n) {                             \
        launch[TASKS] name##_part(bodies, softening, accelerations, n);                         \
    }

NBODY(nbody, float)
NBODY(nbody_f64, double)

static inline float scene(float x, float y, float z) {
    float up = y - 1.5f, back = z - 4;
    float ring = sqrt(x * x + up * up) - 1;
    float torus = sqrt(ring * ring + back * back) - 0.3f;
    float bx = x - 2 * floor(0.5f * x) - 1, by = y - 0.4f, bz = z - 2 * floor(0.5f * z) - 1;
    return min(min(y, torus), sqrt(bx * bx + by * by + bz * bz) - 0.4f);
}

task void sphere_tracing_rows(uniform int limit, uniform float image[], uniform int n) {
    for (uniform int row = FIRST(n); row < END(n); row++) {
        foreach (column = 0 ... n) {
            float u = (column + 0.5f) / n - 0.5f, v = 0.3f - (row + 0.5f) / n;
            float length = sqrt(u * u + v * v + 1);
            float dx = u / length, dy = v / length, dz = 1 / length, depth = 0, shade = 0;
            for (int step = 0; step < limit; step++) {
                float distance = scene(0.3f + depth * dx, 1.8f + depth * dy, depth * dz - 1);
                if (distance < 0.001f || depth > 30) break;
                depth += distance;
            }
            if (depth <= 30) {
                float x = 0.3f + depth * dx, y = 1.8f + depth * dy, z = depth * dz - 1;
                float slope = (scene(x + 0.0048f, y + 0.008f, z - 0.0036f) - scene(x, y, z)) * 100;
                shade = (0.1f + max(slope, 0.0f)) * exp(-0.08f * depth);
            }
            image[row * n + column] = shade;
        }
    }
}

export void sphere_tracing(uniform int limit, uniform float image[], uniform int n) {
    launch[TASKS] sphere_tracing_rows(limit, image, n);
}

static inline float draw(unsigned int h) {
    h = (h ^ (h >> 16)) * 0x7FEB352Du;
    h = (h ^ (h >> 15)) * 0x846CA68Bu;
    return (int)((h ^ (h >> 16)) >> 8) * 0x1p-24f;
}

task void monte_carlo_part(uniform int samples, uniform float means[], uniform int n) {
    foreach (i = FIRST(n) ... END(n)) {
        float total = 0;
        for (uniform int sample = 0; sample < samples; sample++) {
            unsigned int counter = 2 * (i * samples + sample);
            float x = draw(counter), y = draw(counter + 1);
            if (x * x + y * y < 1) total += sqrt(1 - (x * x + y * y));
        }
        means[i] = total / samples;
    }
}

export void monte_carlo(uniform int samples, uniform float means[], uniform int n) {
    launch[TASKS] monte_carlo_part(samples, means, n);
}

static inline float blend(float a, float b, float weight) { return a + (b - a) * weight; }

static inline float bilinear(uniform float plane[], uniform int side, float x, float y) {
    int x0 = (int)x, y0 = (int)y;
    int x1 = min(x0 + 1, side - 1), y1 = min(y0 + 1, side - 1);
    float low = blend(plane[y0 * side + x0], plane[y0 * side + x1], x - x0);
    return blend(low, blend(plane[y1 * side + x0], plane[y1 * side + x1], x - x0), y - y0);
}

task void ray_march_rows(uniform float volume[], uniform int steps, uniform float image[],
                         uniform int n, uniform int side) {
    uniform float pace = 1.0f / steps;
    for (uniform int row = FIRST(n); row < END(n); row++) {
        foreach (column = 0 ... n) {
            float u = (column + 0.5f) / n, v = (row + 0.5f) / n;
            float du = (0.3f - 0.4f * u) * pace, dv = (0.2f - 0.4f * v) * pace;
            float clear = 1, light = 0;
            for (uniform int step = 0; step < steps; step++) {
                if (clear < 0.02f) break;
                float x = clamp(u + step * du, 0.0f, 1.0f) * (side - 1);
                float y = clamp(v + step * dv, 0.0f, 1.0f) * (side - 1);
                uniform float z = step * pace * (side - 1);
                uniform int z0 = (uniform int)z;
                uniform int z1 = min(z0 + 1, side - 1);
                float density = blend(bilinear(volume + z0 * side * side, side, x, y),
                                      bilinear(volume + z1 * side * side, side, x, y), z - z0);
                float absorbed = clear * density * (10 * pace);
                light += absorbed * density;
                clear -= absorbed;
            }
            image[row * n + column] = light;
        }
    }
}

export void ray_march(uniform float volume[], uniform int steps, uniform float image[],
                      uniform int n, uniform int side) {
    launch[TASKS] ray_march_rows(volume, steps, image, n, side);
}
