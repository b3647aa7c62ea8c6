%% if general
/* What a calibration holds, in SI, and the one that the library starts with. */
%% else
/* The calibration, in SI. */
%% endif
#ifndef UNDRIFT_CALIBRATION_H
#define UNDRIFT_CALIBRATION_H

#include <stdint.h>

#include "undrift_config.h"

/* Every blob begins with this. The first four words mean the same in every release. */
typedef struct {
    uint32_t magic;
    uint32_t checksum; /* CRC-32, as zlib's, of all that follows it */
    uint32_t size;     /* in bytes, with this header */
    uint32_t version;
    uint32_t match; /* a calibration's layout, or the checksum of a saved state's calibration */
} undrift_header;

/* For the gyro, the accelerometer and the magnetometer: the logged axis that lies along each of
 * the body's, plus 3 if it is negated. */
typedef uint32_t undrift_axes[3][3];

%% for number in numbers
@{ number }
%% endfor

%% if general
/* How many words further on the table's rows begin. Tables lie behind these structs. */
typedef uint32_t undrift_table;

%% for typedef in typedefs
@{ typedef }
%% endfor
typedef struct {
    undrift_header header;
    undrift_axes axes;
    undrift_parameters chain;
} undrift_calibration;

#define UNDRIFT_LAYOUT @{ fingerprint }

/* A consumer-grade IMU, on a platform of which nothing is known. What is not listed is zero. */
static const undrift_calibration UNDRIFT_UNCALIBRATED = {
    .header = {.checksum = @{ checksum }},
    .axes = @{ axes },
    .chain = @{ initialiser },
};
%% else
static const undrift_axes UNDRIFT_AXES = @{ axes };
#define UNDRIFT_CHECKSUM @{ checksum } /* by which a saved state knows this calibration */
%% endif

#endif
