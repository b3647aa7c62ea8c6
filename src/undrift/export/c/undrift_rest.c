/* The rest stage: a Kalman filter on the gyro's bias, fed whenever the sensor is still. */
#include "undrift_calibration.h"
#include "undrift_stages.h"

#if UNDRIFT_RESTING
int undrift_track_rest(undrift_rest *r, const float block[6], float age, float dt, int whole)
{
    float mean[6], spread[2] = {0, 0}, noise[3], from_prior = 0, from_estimate = 0;
    for (int j = 0; j < 3; j++) {
        r->variance[j] = smaller(r->variance[j] + square(BIAS_WALK[j]) * dt, square(BIAS_SPREAD[j]));
    }
    for (int j = 0; j < 6; j++) {
        float offset = 0;
        for (int k = 1; k < UNDRIFT_WINDOW; k++) r->window[k - 1][j] = r->window[k][j];
        r->window[UNDRIFT_WINDOW - 1][j] = block[j];
        for (int k = 0; k < UNDRIFT_WINDOW; k++) offset += TAPER[k] * (r->window[k][j] - block[j]);
        for (int k = 0; k < UNDRIFT_WINDOW; k++) {
            spread[j / 3] += square(r->window[k][j] - block[j] - offset) / (UNDRIFT_WINDOW - 1);
        }
        mean[j] = block[j] + offset;
    }
    if (!whole || !(spread[0] < square(STILL[0]) && spread[1] < square(STILL[1]))) return 0;

    /* A steady reading that is far from any likely bias is a slow rotation. */
    for (int j = 0; j < 3; j++) {
        const float prior = square(BIAS_SPREAD[j]);
        noise[j] = larger(spread[0] / 3, square(GYRO_NOISE[j])) / UNDRIFT_WINDOW;
        from_prior += square(mean[j]) / (prior + square(BIAS_WALK[j]) * age + noise[j]);
        from_estimate +=
            square(mean[j] - r->bias[j].value) / (r->variance[j] + noise[j] + prior / 16);
    }
    if (!(larger(from_prior, from_estimate) < square(UNDRIFT_REST_GATE))) return 1;

    for (int j = 0; j < 3; j++) {
        /* Each block lies in several sliding windows, and must count only once. */
        const float gain = r->variance[j] / (r->variance[j] + UNDRIFT_WINDOW * noise[j]);
        add(&r->bias[j], gain * (mean[j] - r->bias[j].value));
        r->variance[j] *= 1 - gain;
    }
    return 2;
}
#endif
