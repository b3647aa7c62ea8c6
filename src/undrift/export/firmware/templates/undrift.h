/* Corrected samples and attitude for an IMU. Translated from `undrift` @{ release }.
 *
%% if general
 * It runs with no calibration, and takes a unit's own from undrift_load.
%% else
 * One unit's calibration is compiled in.
%% endif
 * C99 with no heap, no mutable globals, and nothing beyond libm. Each IMU has an undrift_state of
 * its own. Calls on one state must not interrupt each other.
 */
#ifndef UNDRIFT_H
#define UNDRIFT_H

#include <stddef.h>
#include <stdint.h>

#include "undrift_config.h"
#include "undrift_state.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For drivers that give deg/s and g. */
#define UNDRIFT_RAD_PER_DEG 0.017453292f
#define UNDRIFT_M_S2_PER_G 9.80665f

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

%% if general
/* As at power-up, with no calibration. Call it first. */
%% else
/* As at power-up. Call it first. A state holds no pointers, so it can be copied. */
%% endif
void undrift_reset(undrift_state *state);

/* Corrects one sample, and returns its status.
 *
 * t_ns is nanoseconds on any clock. It may be 1000 * (int64_t)micros(), which wraps; a bad stamp
 * or a reset of the clock costs one sample at most. raw and corrected are three rates in
 * rad/s, then three specific forces in m/s^2, and may be one array. temp is in degrees Celsius,
 * and is ignored unless undrift_needs_temperature. raw is in the axes that the sensor logs, and
 * corrected in the body's, which differ if the calibration was fitted with --gyro-axes or the like.
 */
unsigned undrift_step(undrift_state *state, int64_t t_ns, const float raw[6], float temp,
                      float corrected[6]);

/* Whether the calibration depends on temperature. */
bool undrift_needs_temperature(const undrift_state *state);

/* The magnetometer's reading in microtesla, in the axes that it logs. Give each new one after
 * undrift_step. */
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

/* The last sample's acceleration in m/s^2, with gravity removed: in the body's axes, and in
 * east-north-up. */
void undrift_acceleration(undrift_state *state, float body[3], float world[3]);

/* Gives the health monitor a filter's innovation: up to six numbers, each in its own sigmas. */
void undrift_observe(undrift_state *state, const float *innovation, int count);

typedef enum {
    UNDRIFT_LOADED = 0,
    UNDRIFT_BLOB_EMPTY,            /* erased flash, or zeros */
    UNDRIFT_BLOB_SHORT,            /* it is longer than the size given */
    UNDRIFT_BLOB_DAMAGED,          /* or not a blob */
    UNDRIFT_BLOB_VERSION,          /* of another release: export it again with this one */
    UNDRIFT_BLOB_MISALIGNED,       /* its address is not a multiple of 4 */
    UNDRIFT_BLOB_OTHER_CALIBRATION /* it was saved under another calibration */
} undrift_result;

/* A blob of what the filter has learned: the biases and the hard iron, with their variances. */
typedef struct {
    uint32_t header[5];
    float learned[@{ saved_size }];
} undrift_saved;

/* Store it in flash or EEPROM, and give it to undrift_load at the next power-up. */
void undrift_save(undrift_state *state, undrift_saved *saved);

%% if general
/* Room for any blob, for one that must be read into RAM. */
typedef struct {
    uint32_t words[@{ blob.largest_size() // 4 }];
} undrift_blob;

/* Starts afresh from a blob: a calibration from `undrift export --to blob`, or after that, what
 * undrift_save wrote. size may be more than the blob's, such as that of a page of flash.
 *
 * A calibration is not copied: it must stay in place, unchanged, until the next reset or load.
 * A refused blob changes nothing, so a state that has just been reset runs on uncalibrated.
 * Blobs are little-endian words of 32 bits. On a big-endian processor, swap each word first.
 */
%% else
/* Starts afresh from what undrift_save wrote. A refused blob changes nothing. */
%% endif
undrift_result undrift_load(undrift_state *state, const void *blob, size_t size);

#ifdef __cplusplus
}
#endif

#endif
