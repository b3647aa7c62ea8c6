/* Times undrift_step on a 16 MHz ATmega2560, in 10 s of swaying at 50 Hz. For simavr. */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <math.h>
#include <stdio.h>

#include "undrift.h"

enum { SAMPLES = 500, US_PER_TICK = 4 };

static undrift_state state;

int main(void)
{
    unsigned long total = 0, longest = 0;
    char text[40];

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
    }
    sprintf(text, "us %lu %lu\n", total / SAMPLES, longest);
    for (const char *at = text; *at; at++) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = *at;
    }
    cli();
    sleep_mode(); /* which ends the simulation */
}
