/* The correction chain for one IMU: classical stage, network, guard and tracker.
 *
 * C99 with no heap, no mutable globals, and nothing beyond libm. Do not build it with
 * -ffast-math: it relies on NaN tests and on compensated sums.
 */
#ifndef UNDRIFT_H
#define UNDRIFT_H

#include <stdint.h>

#include "undrift_config.h"
#include "undrift_state.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The bits of a sample's status. */
enum {
    UNDRIFT_AT_REST = 1,             /* the gyro's bias is being measured */
    UNDRIFT_TEMPERATURE_CLAMPED = 2, /* outside the fitted range */
    UNDRIFT_FALLBACK = 4,            /* the network is faded out, in part or in full */
    UNDRIFT_WARMING_UP = 8,
    UNDRIFT_OUTSIDE_TRAINING = 16,
    UNDRIFT_SHOCK = 32,
    UNDRIFT_CLIPPED = 64,
    UNDRIFT_INVALID = 128, /* not finite or not later than the last: the output is repeated */
    UNDRIFT_STALE = 256,   /* the calibration no longer fits: calibrate again */
    UNDRIFT_HEALTHY = 512, /* the last check found that it does */
    UNDRIFT_MISMATCH = 1024,  /* these are not the raw readings that the calibration is for */
    UNDRIFT_UNSETTLED = 2048, /* the attitude is converging, after the start or a fault */
    UNDRIFT_COASTING = 4096   /* the field is disturbed or dead, and the gyro holds the heading */
};

/* As at power-up. A state holds no pointers, so a copy of it is a saved one. */
void undrift_reset(undrift_state *state);

/* Corrects one sample, and returns its status.
 *
 * t_ns is nanoseconds on any clock. It may be 1000 * (int64_t)micros(), which wraps; a bad stamp
 * or a reset of the clock costs one sample at most. raw and corrected are three rates in
 * rad/s, then three specific forces in m/s^2, and may be one array. temp is in degrees Celsius,
 * and is ignored unless UNDRIFT_NEEDS_TEMPERATURE. raw is in the axes that the sensor logs, and
 * corrected in the body's: see undrift_config.h.
 */
unsigned undrift_step(undrift_state *state, int64_t t_ns, const float raw[6], float temp,
                      float corrected[6]);

/* The magnetometer's reading, in the axes that it logs. Give each new one after undrift_step. */
void undrift_magnetometer(undrift_state *state, const float mag[3]);

typedef struct {
    float q_wb[4];    /* wxyz: takes the body to east-north-up */
    float tilt_sigma; /* rad */
    float heading_sigma;
} undrift_orientation;

/* The attitude at the last sample's time. Returns UNDRIFT_UNSETTLED and UNDRIFT_COASTING. */
unsigned undrift_attitude(undrift_state *state, undrift_orientation *orientation);

/* Roll, pitch and yaw in radians, with R_wb = Rz(yaw) Ry(pitch) Rx(roll). */
void undrift_euler(const float q_wb[4], float angles[3]);

/* Gives the health monitor a filter's innovation: up to six numbers, each in its own sigmas. */
void undrift_observe(undrift_state *state, const float *innovation, int count);

#ifdef __cplusplus
}
#endif

#endif
