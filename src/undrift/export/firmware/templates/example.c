/* Corrects t,gx,gy,gz,ax,ay,az[,temp] on stdin, in seconds and SI, as `undrift apply` would.
 *
 *   attitude     does as `undrift attitude` instead, and rows may end in mx,my,mz
%% if general
 *   --load FILE  starts from a calibration's blob; or, given again, from a saved state
%% else
 *   --load FILE  starts from a saved state
%% endif
 *   --save FILE  saves what it has learned by the end
 *
 * After a refused blob it runs on without it, and exits with 1.
 */
#ifndef ARDUINO /* which compiles every file of a library */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "undrift.h"

#define ATTITUDE_HEADER \
    "t,qw,qx,qy,qz,roll,pitch,yaw,tilt_sigma,heading_sigma,status," \
    "body_ax,body_ay,body_az,world_ax,world_ay,world_az"
enum { ROOM = 1024 }; /* words, for a blob */

/* Digit by digit, since a double cannot hold nanoseconds since 1970. */
static int64_t nanoseconds(const char *text, double seconds)
{
    char *at;
    int64_t ns = (int64_t)llabs(strtoll(text, &at, 10)) * 1000000000;
    if (*at == '.') {
        for (int64_t worth = 100000000; *++at >= '0' && *at <= '9'; worth /= 10) {
            ns += worth * (*at - '0');
        }
    }
    if (*at == 'e' || *at == 'E') return llround(seconds * 1e9);
    return seconds < 0 ? -ns : ns;
}

/* Returns how many numbers the line begins with. */
static int parse(const char *line, double values[11])
{
    int count = 0;
    for (char *end; count < 11; line = end + 1) {
        values[count] = strtod(line, &end);
        if (end == line) break;
        count++;
        if (*end != ',') break;
    }
    return count;
}

static void print_attitude(undrift_state *state, unsigned status)
{
    undrift_orientation found;
    float shown[5], acceleration[6];
    status |= undrift_attitude(state, &found);
    undrift_euler(found.q_wb, shown);
    shown[3] = found.tilt_sigma, shown[4] = found.heading_sigma;
    for (int j = 0; j < 4; j++) printf(",%.9g", (double)found.q_wb[j]);
    for (int j = 0; j < 5; j++) printf(",%.9g", (double)shown[j] * 57.29577951308232);
    printf(",%u", status);
    undrift_acceleration(state, acceleration, acceleration + 3);
    for (int j = 0; j < 6; j++) printf(",%.9g", (double)acceleration[j]);
    putchar('\n');
}

/* Returns whether it has. room must last as long as the state. */
static int load(undrift_state *state, const char *path, uint32_t room[ROOM])
{
    static const char *const reasons[] = {
        "",           "is erased or blank",    "is cut short",
        "is damaged", "is of another release", "is misaligned", "is for another calibration"};
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        return 0;
    }
    const undrift_result result = undrift_load(state, room, fread(room, 1, 4 * ROOM, file));
    fclose(file);
    if (result) fprintf(stderr, "error: %s %s (code %d). Going on without it.\n", path,
                        reasons[result], (int)result);
    return !result;
}

/* Returns whether it has. It writes over nothing but an earlier saved state. */
static int save(undrift_state *state, const char *path)
{
    undrift_saved saved;
    uint32_t magic;
    undrift_save(state, &saved);
    FILE *file = fopen(path, "rb");
    if (file) {
        const int other = fread(&magic, 4, 1, file) && magic != saved.header[0];
        fclose(file);
        if (other) {
            fprintf(stderr, "error: %s is not a saved state, and is left as it is\n", path);
            return 0;
        }
    }
    file = fopen(path, "wb");
    const int done = file && fwrite(&saved, sizeof saved, 1, file) && !fclose(file);
    if (!done) perror(path);
    return done;
}

int main(int argc, char **argv)
{
    static uint32_t blobs[2][ROOM];
    undrift_state state;
    char line[512];
    const char *save_to = NULL;
    int attitude = 0, loads = 0, failed = 0, columns = 0, has_temp = 0;
    long dropped = 0;

    undrift_reset(&state);
    for (int k = 1; k < argc; k++) {
        if (!strcmp(argv[k], "attitude")) {
            attitude = 1;
        } else if (!strcmp(argv[k], "--load") && k + 1 < argc && loads < 2) {
            failed |= !load(&state, argv[++k], blobs[loads++]);
        } else if (!strcmp(argv[k], "--save") && k + 1 < argc) {
            save_to = argv[++k];
        } else {
            fputs("usage: example [attitude] [--load FILE]... [--save FILE] < log.csv\n", stderr);
            return 2;
        }
    }
    const int needs_temp = undrift_needs_temperature(&state);
    while (fgets(line, sizeof line, stdin)) {
        double values[11] = {0}, size = 0;
        float sample[6];
        const int count = parse(line, values);
        if (count == 0) continue; /* a header */
        if (count >= 7 && !columns) {
            columns = count, has_temp = count != 7 && count != 10;
            if (has_temp < needs_temp) {
                fputs("error: this calibration needs temperature, as an eighth column\n", stderr);
                return 1;
            }
            if (attitude) puts(ATTITUDE_HEADER);
            else printf("t,gx,gy,gz,ax,ay,az%s,status\n", has_temp ? ",temp" : "");
        }
        for (int j = 0; j < 6; j++) size += fabs(values[1 + j]);
        if (count < 7 + has_temp || !(fabs(values[0]) < 4e9 && size > 0 && size < 1e6)) {
            dropped++;
            continue;
        }
        for (int j = 0; j < 6; j++) sample[j] = (float)values[1 + j];

        const int64_t t_ns = nanoseconds(line, values[0]);
        const float temp = fabs(values[7]) < 1e6 ? (float)values[7] : NAN;
        const unsigned status = undrift_step(&state, t_ns, sample, temp, sample);
        if (status & UNDRIFT_INVALID && (!needs_temp || fabsf(temp) < 200)) {
            dropped++; /* for its time */
            continue;
        }

        printf("%.*s", (int)strcspn(line, ","), line);
        if (attitude) {
            const double *mag = values + 7 + has_temp;
            for (int j = 0; j < 3; j++) sample[j] = count < columns ? NAN : (float)mag[j];
            if (columns >= 10) undrift_magnetometer(&state, sample);
            print_attitude(&state, status);
            continue;
        }
        for (int j = 0; j < 6; j++) printf(",%.9g", (double)sample[j]);
        if (has_temp) printf(",%.9g", values[7]);
        printf(",%u\n", status);
    }
    if (dropped) fprintf(stderr, "rows dropped as invalid or out of order: %ld\n", dropped);
    if (!columns) fputs("error: no rows of t,gx,gy,gz,ax,ay,az\n", stderr);
    if (save_to && columns) failed |= !save(&state, save_to);
    return failed || !columns || fflush(stdout) || ferror(stdout);
}
#endif
