/* The residual LSTM.
 *
 * What the last state adds to each gate does not depend on the block that is open, so it is
 * prepared a few rows a sample. Closing a block leaves only the rest to do, and adds no delay.
 *
 * With integers, inputs and h are Q15, prepared gates Q11, and gates and c Q16. Right shifts of
 * negative numbers are taken to be arithmetic, as they are on every usual compiler.
 */
#include "undrift_stages.h"

#if UNDRIFT_LAYERS
#include "undrift_weights.h"

enum { N = UNDRIFT_HIDDEN, ROWS = UNDRIFT_LAYERS * 4 * N };

#if UNDRIFT_BITS == 32
static float dot(const float *weights, const float *x, int n, int shift)
{
    float total = 0;
    for (int j = 0; j < n; j++) total += weights[j] * x[j];
    (void)shift;
    return total;
}

static float squash(float x) { return 1 - 2 / (1 + expf(smaller(2 * x, 80))); }
static float gate(float x) { return 1 / (1 + expf(smaller(-x, 80))); }
static float times(float share, float x) { return share * x; }
static float widened(float share) { return share; }
static float narrowed(float x) { return x; }
static float stored(float x) { return x; }
static float recalled(float x) { return x; }
static float encoded(float x) { return x; }
static float decoded(float x) { return x; }
#else
static int32_t limited(int64_t x, int32_t most)
{
    return x > most ? most : x < -most ? -most : (int32_t)x;
}

static int32_t dot(const undrift_weight *weights, const int16_t *x, int n, int shift)
{
    int64_t total = (int64_t)1 << (shift - 1);
    for (; n >= 2; n -= 2, weights += 2, x += 2) {
        total += (int32_t)weights[0] * x[0] + (int32_t)weights[1] * x[1];
    }
    if (n) total += (int32_t)weights[0] * x[0];
    return limited(total >> shift, (int32_t)1 << 28);
}

/* tanh, between the entries of a table that has 32 to a unit. */
static int16_t squash(int32_t x)
{
    const int32_t size = limited(x < 0 ? -x : x, (INT32_C(6) << 16) - 1);
    const int16_t *entry = TANH + (size >> 11);
    const int32_t y = entry[0] + (((entry[1] - entry[0]) * (size & 2047) + 1024) >> 11);
    return (int16_t)(x < 0 ? -y : y);
}

static int16_t gate(int32_t x) { return (int16_t)((INT32_C(32768) + squash(x >> 1)) >> 1); }

static int32_t times(int16_t share, int32_t x)
{
    return limited(((int64_t)share * x + 16384) >> 15, (int32_t)1 << 28);
}

static int32_t widened(int16_t share) { return 2 * (int32_t)share; }
static int16_t narrowed(int32_t x) { return (int16_t)limited((x + 1) >> 1, 32767); }
static int16_t stored(int32_t x) { return (int16_t)limited((x + 16) >> 5, 32767); }
static int32_t recalled(int16_t x) { return 32 * (int32_t)x; }
static int16_t encoded(float x) { return (int16_t)(32767 * x + (x < 0 ? -0.5f : 0.5f)); }
static float decoded(int16_t x) { return (float)x / 32768; }
#endif

void undrift_prepare(undrift_network *net, int rows)
{
    for (; rows > 0 && net->rows_prepared < ROWS; rows--) {
        const int row = net->rows_prepared++, layer = row / (4 * N);
        net->prepared[row] = stored(dot(STATE_WEIGHTS[row], net->h[layer], N, STATE_SHIFTS[row]));
    }
}

void undrift_predict(undrift_network *net, const float *means, float error[6])
{
    undrift_unit inputs[UNDRIFT_INPUTS];
    const undrift_unit *x = inputs;
    const undrift_weight *weights = INPUT_WEIGHTS;
    int width = UNDRIFT_INPUTS;

    undrift_prepare(net, ROWS);
    net->rows_prepared = 0;
    for (int j = 0; j < UNDRIFT_INPUTS; j++) {
        inputs[j] = encoded(clamp((means[j] - INPUT_MIDDLE[j]) * INPUT_GAIN[j], -1, 1));
    }
    for (int layer = 0; layer < UNDRIFT_LAYERS; layer++) {
        for (int j = 0; j < N; j++) {
            undrift_wide g[4], *c = &net->c[layer][j]; /* input, forget, cell and output */
            for (int k = 0; k < 4; k++) {
                const int own = k * N + j, row = layer * 4 * N + own;
                g[k] = GATE_BIASES[row] + recalled(net->prepared[row]) +
                       dot(weights + own * width, x, width, INPUT_SHIFTS[row]);
            }
            *c = times(gate(g[1]), *c) + times(gate(g[0]), widened(squash(g[2])));
            net->h[layer][j] = narrowed(times(gate(g[3]), widened(squash(*c))));
        }
        weights += 4 * N * width;
        x = net->h[layer];
        width = N;
    }
    for (int j = 0; j < 6; j++) {
        const undrift_wide head = HEAD_BIASES[j] + dot(HEAD_WEIGHTS[j], x, N, HEAD_SHIFTS[j]);
        error[j] = OUTPUT_RANGE[j] * decoded(squash(head));
    }
}
#endif
