/* Gyro bias between rests, from where gravity lies.
 *
 * A bias tilts the integrated attitude, so that gravity leaks into horizontal velocity. A Kalman
 * filter that expects that velocity to stay small sees it. Its error state is bias (3), tilt (2)
 * and velocity (2).
 */
#include "undrift_calibration.h"
#include "undrift_stages.h"

#if UNDRIFT_LEVELLING
static void cross(const float *a, const float *b, float *out)
{
    for (int j = 0; j < 3; j++) {
        out[j] = a[(j + 1) % 3] * b[(j + 2) % 3] - a[(j + 2) % 3] * b[(j + 1) % 3];
    }
}

static void normalise(float *v)
{
    const float size = sqrtf(norm2(v));
    for (int j = 0; j < 3; j++) v[j] /= size;
}

/* Multiplies by a rotation vector's matrix from the right. */
static void turn(float rows[3][3], const float by[3])
{
    const float angle = sqrtf(norm2(by)) + 1e-15f;
    const float a = sinf(angle) / angle, b = 2 * square(sinf(angle / 2) / angle);
    for (int i = 0; i < 3; i++) {
        float once[3], twice[3];
        cross(rows[i], by, once);
        cross(once, by, twice);
        for (int j = 0; j < 3; j++) rows[i][j] += a * once[j] + b * twice[j];
    }
}

static void transpose(int n, float m[n][n])
{
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < i; j++) {
            const float swapped = m[i][j];
            m[i][j] = m[j][i];
            m[j][i] = swapped;
        }
    }
}

/* Makes the rows at right angles again, keeping the third. */
static void square_up(float (*R)[3])
{
    normalise(R[2]);
    cross(R[2], R[0], R[1]);
    normalise(R[1]);
    cross(R[1], R[2], R[0]);
}

static void forget(undrift_level *l, int first, int stop)
{
    for (int i = first; i < stop; i++) {
        for (int j = 0; j < 7; j++) l->P[i][j] = l->P[j][i] = 0;
    }
}

static void restart_integral(undrift_level *l)
{
    for (int j = 0; j < 3; j++) l->R_integral[0][j] = l->R_integral[1][j] = 0;
    l->elapsed = 0;
}

/* Takes the specific force as up, and forgets everything but the bias. */
static void start(undrift_level *l, const float force[3])
{
    float least[3] = {0, 0, 0};
    int axis = 0;
    for (int j = 0; j < 3; j++) {
        l->R_wb[2][j] = force[j] + (j == 2 ? 1e-9f : 0);
        if (fabsf(force[j]) < fabsf(force[axis])) axis = j;
    }
    least[axis] = 1;
    cross(l->R_wb[2], least, l->R_wb[0]);
    square_up(l->R_wb);
    l->velocity[0] = l->velocity[1] = 0;
    restart_integral(l);
    forget(l, 3, 7);
    l->P[3][3] = l->P[4][4] = square(UNDRIFT_FIRST_TILT);
    l->P[5][5] = l->P[6][6] = square(UNDRIFT_SPEED);
}

/* P = F P, for the transition F over the block that has closed. */
static void carry(undrift_level *l)
{
    const float leak = UNDRIFT_STANDARD_GRAVITY * l->elapsed;
    for (int j = 0; j < 7; j++) {
        l->P[5][j] += leak * l->P[4][j];
        l->P[6][j] -= leak * l->P[3][j];
        for (int k = 0; k < 3; k++) {
            l->P[3][j] += l->R_integral[0][k] * l->P[k][j];
            l->P[4][j] += l->R_integral[1][k] * l->P[k][j];
        }
    }
}

static void measure_zero_velocity(undrift_level *l)
{
    const float gate = square(UNDRIFT_REST_GATE), speed2 = square(UNDRIFT_SPEED);
    float error[7] = {0}, strayed = 0;
    carry(l);
    transpose(7, l->P);
    carry(l);
    for (int j = 0; j < 7; j++) {
        const float noise = j < 3   ? UNDRIFT_MOTION_WALK * BIAS_WALK[j]
                            : j < 5 ? UNDRIFT_TILT_NOISE
                                    : UNDRIFT_FORCE_NOISE;
        l->P[j][j] += l->elapsed * square(noise);
        /* Nothing else would stop rounding from making it ever less symmetric. */
        for (int i = 0; i < j; i++) l->P[i][j] = l->P[j][i];
    }
    for (int m = 5; m < 7; m++) {
        const float innovation = l->velocity[m - 5] - error[m];
        const float variance = l->P[m][m] + speed2 / l->elapsed;
        float row[7];
        if (square(innovation) > gate * (l->P[m][m] + speed2)) l->lost = 1;
        for (int j = 0; j < 7; j++) row[j] = l->P[m][j];
        for (int i = 0; i < 7; i++) {
            error[i] += row[i] / variance * innovation;
            for (int j = 0; j < 7; j++) l->P[i][j] -= row[i] * row[j] / variance;
        }
    }
    for (int j = 0; j < 3; j++) strayed += square((l->bias[j] += error[j]) / BIAS_SPREAD[j]);
    if (strayed > gate) l->lost = 1;
    l->velocity[0] -= error[5];
    l->velocity[1] -= error[6];
    error[5] = 0;
    transpose(3, l->R_wb);
    turn(l->R_wb, error + 3);
    transpose(3, l->R_wb);
    square_up(l->R_wb);
    restart_integral(l);
}

void undrift_level_reset(undrift_level *l)
{
    for (int j = 0; j < 3; j++) l->P[j][j] = square(BIAS_SPREAD[j]);
}

void undrift_level_sample(undrift_level *l, const float sample[6], float dt, int restart)
{
    float angle[3];
    for (int j = 0; j < 3; j++) {
        angle[j] = ((sample[j] + l->gyro[j]) / 2 - l->bias[j]) * dt;
        l->gyro[j] = sample[j];
    }
    if (restart) {
        start(l, sample + 3);
    } else if (!l->lost) {
        turn(l->R_wb, angle);
        for (int i = 0; i < 2; i++) {
            for (int j = 0; j < 3; j++) {
                l->velocity[i] += l->R_wb[i][j] * sample[3 + j] * dt;
                l->R_integral[i][j] += l->R_wb[i][j] * dt;
            }
        }
        l->elapsed += dt;
    }
}

/* rest_variance is that of the bias measured at rest, or null in motion. */
void undrift_level_block(undrift_level *l, const float force[3], const float *rest_variance)
{
    if (l->elapsed > 0 && !l->lost) measure_zero_velocity(l);
    if (!rest_variance) return;
    if (l->lost) start(l, force);
    l->lost = 0;
    forget(l, 0, 3);
    for (int j = 0; j < 3; j++) {
        l->bias[j] = 0;
        l->P[j][j] = rest_variance[j] + square(UNDRIFT_SHIFT * BIAS_SPREAD[j]);
    }
}
#endif
