/* Runs the library on simavr's 16 MHz ATmega2560, for 6 s of made-up readings at 50 Hz. It prints
 * the microseconds of a step, mean and slowest, then the last attitude in millionths. */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <math.h>
#include <stdio.h>

#include "undrift.h"

enum { SAMPLES = 300, US_PER_TICK = 4 };

static undrift_state state;

int main(void)
{
    unsigned long total = 0, longest = 0;
    char text[100];
    undrift_orientation found;

    TCCR1B = 3; /* a 64th of the clock */
    UCSR0B = 1 << TXEN0;
    undrift_reset(&state);
    for (int k = 0; k < SAMPLES; k++) {
        float sample[6];
        for (int j = 0; j < 6; j++) sample[j] = 0.3f * sinf(0.02f * k * (j + 1)) + 9.8f * (j == 5);
        TCNT1 = 0;
        undrift_step(&state, k * INT64_C(20000000), sample, 25, sample);
        const unsigned long us = (unsigned long)TCNT1 * US_PER_TICK;
        total += us;
        if (us > longest) longest = us;
        const float mag[3] = {20, 5 * sinf(0.02f * k), -40};
        undrift_magnetometer(&state, mag);
    }
    undrift_attitude(&state, &found);
    int length = sprintf(text, "found %lu %lu", total / SAMPLES, longest);
    for (int j = 0; j < 4; j++) length += sprintf(text + length, " %ld", lround(1e6 * found.q_wb[j]));
    sprintf(text + length, "\n");
    for (const char *at = text; *at; at++) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = *at;
    }
    cli();
    sleep_mode(); /* which ends the simulation */
}
