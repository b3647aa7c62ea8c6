/* The calls of undrift.h. This is the only file to compile: it includes each part. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__OPTIMIZE__)
#if defined(__arm__)
#pragma GCC optimize("Os") /* which is as quick here as -O2, and a sixth smaller */
#elif defined(__AVR__)
#pragma GCC optimize("O0") /* its postreload pass corrupts pointers into large structs */
#endif
#endif

#include "undrift.h"

#include "undrift_blob.h"
#include "undrift_chain.h"

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Build this file without -ffast-math: it relies on NaN tests and on compensated sums."
#endif

enum { GYRO, ACCELEROMETER, MAGNETOMETER };

%% if general
%% set axes, identity = "calibration(state)->axes", "calibration(state)->header.checksum"
static const undrift_calibration *calibration(const undrift_state *state)
{
    return (const undrift_calibration *)state->calibration;
}

static const undrift_parameters *parameters(const undrift_state *state)
{
    return &calibration(state)->chain;
}

static void power_up(undrift_state *state, const void *blob)
{
    unsigned char *byte = (unsigned char *)state;
    for (unsigned k = 0; k < sizeof *state; k++) byte[k] = 0;
    state->calibration = blob;
    pipeline_reset(state@{ p });
}

void undrift_reset(undrift_state *state)
{
    power_up(state, &UNDRIFT_UNCALIBRATED);
}
%% else
%% set axes, identity = "UNDRIFT_AXES", "UNDRIFT_CHECKSUM"
void undrift_reset(undrift_state *state)
{
    unsigned char *byte = (unsigned char *)state;
    for (unsigned k = 0; k < sizeof *state; k++) byte[k] = 0;
    pipeline_reset(state);
}
%% endif

/* logged and body may be one array. */
static void to_body(const uint32_t axes[3], const float logged[3], float body[3])
{
    const float choices[6] = {logged[0], logged[1], logged[2], -logged[0], -logged[1], -logged[2]};
    body[0] = choices[axes[0]];
    body[1] = choices[axes[1]];
    body[2] = choices[axes[2]];
}

unsigned undrift_step(undrift_state *state, int64_t t_ns, const float raw[6], float temp,
                      float corrected[6])
{
    to_body(@{ axes }[GYRO], raw, corrected);
    to_body(@{ axes }[ACCELEROMETER], raw + 3, corrected + 3);
    const unsigned status = (unsigned)pipeline_step(state@{ p }, t_ns, corrected, temp);
    for (int j = 0; j < 6; j++) corrected[j] = state->output[j];
    return status;
}

bool undrift_needs_temperature(const undrift_state *state)
{
%% if general
    return parameters(state)->screen.needs_temperature;
%% else
    (void)state;
    return UNDRIFT_NEEDS_TEMPERATURE;
%% endif
}

void undrift_magnetometer(undrift_state *state, const float mag[3])
{
    float in_body[3];
    to_body(@{ axes }[MAGNETOMETER], mag, in_body);
    pipeline_sense_field(state@{ p }, in_body);
}

unsigned undrift_attitude(undrift_state *state, undrift_orientation *orientation)
{
    float out[6];
    const unsigned status = (unsigned)pipeline_attitude(state@{ p }, out);
    *orientation = (undrift_orientation){{out[0], out[1], out[2], out[3]}, out[4], out[5]};
    return status;
}

void undrift_euler(const float q_wb[4], float angles[3])
{
    euler_from_quaternion(q_wb, angles);
}

void undrift_acceleration(undrift_state *state, float body[3], float world[3])
{
    undrift_orientation found;
    undrift_attitude(state, &found);
    device_acceleration(state@{ p }, found.q_wb, body, world);
}

void undrift_observe(undrift_state *state, const float *innovation, int count)
{
    pipeline_observe(state, innovation, count);
}

void undrift_save(undrift_state *state, undrift_saved *saved)
{
    undrift_header *header = (undrift_header *)saved->header;
    *header = (undrift_header){BLOB_SAVED, 0, sizeof *saved, BLOB_VERSION, @{ identity }};
    warm_start_save(state@{ p }, saved->learned);
    header->checksum = blob_checksum(header);
}

static undrift_result load(undrift_state *state, const undrift_header *header)
{
%% if general
    if (header->magic == BLOB_CALIBRATION) {
        if (header->match != UNDRIFT_LAYOUT) return UNDRIFT_BLOB_VERSION;
        if (!blob_is_safe((const undrift_calibration *)header)) return UNDRIFT_BLOB_DAMAGED;
        power_up(state, header);
        return UNDRIFT_LOADED;
    }
%% endif
    if (header->magic != BLOB_SAVED || header->match != @{ identity }) {
        return UNDRIFT_BLOB_OTHER_CALIBRATION;
    }
    const undrift_saved *saved = (const undrift_saved *)header;
    if (header->size != sizeof *saved || !warm_start_is_sound(saved->learned)) {
        return UNDRIFT_BLOB_DAMAGED;
    }
    @{ "power_up(state, state->calibration)" if general else "undrift_reset(state)" };
    warm_start_restore(state@{ p }, saved->learned);
    return UNDRIFT_LOADED;
}

undrift_result undrift_load(undrift_state *state, const void *blob, size_t size)
{
%% if general
    /* The blob in use may have been written over. */
    if (blob == state->calibration || !state->calibration) undrift_reset(state);
%% endif
    const undrift_result result = blob_check(blob, size);
    return result ? result : load(state, (const undrift_header *)blob);
}
