/* The calls of undrift.h, on the chain in undrift_chain.h. */
#include "undrift.h"

#include "undrift_chain.h"

void undrift_reset(undrift_state *state)
{
    unsigned char *byte = (unsigned char *)state;
    for (unsigned k = 0; k < sizeof *state; k++) byte[k] = 0;
    pipeline_reset(state);
}

unsigned undrift_step(undrift_state *state, int64_t t_ns, const float raw[6], float temp,
                      float corrected[6])
{
    const float in_body[6] = {UNDRIFT_GYRO_AXES(raw), UNDRIFT_ACCEL_AXES(raw + 3)};
    for (int j = 0; j < 6; j++) corrected[j] = in_body[j]; /* so that it needs no stack */
    const unsigned status = (unsigned)pipeline_step(state, t_ns, corrected, temp);
    for (int j = 0; j < 6; j++) corrected[j] = state->output[j];
    return status;
}

void undrift_magnetometer(undrift_state *state, const float mag[3])
{
    const float in_body[3] = {UNDRIFT_MAG_AXES(mag)};
    pipeline_sense_field(state, in_body);
}

unsigned undrift_attitude(undrift_state *state, undrift_orientation *orientation)
{
    float out[6];
    const unsigned status = (unsigned)pipeline_attitude(state, out);
    *orientation = (undrift_orientation){{out[0], out[1], out[2], out[3]}, out[4], out[5]};
    return status;
}

void undrift_euler(const float q_wb[4], float angles[3])
{
    euler_from_quaternion(q_wb, angles);
}

void undrift_observe(undrift_state *state, const float *innovation, int count)
{
    pipeline_observe(state, innovation, count);
}
