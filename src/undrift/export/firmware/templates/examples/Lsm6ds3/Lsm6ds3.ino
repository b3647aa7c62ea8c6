// Prints roll, pitch and yaw on an Arduino Nano 33 IoT. Arduino's drivers for the LSM6DSOX, the
// LSM9DS1 and the BMI270 have the same calls and units: change only the first line.
#include <Arduino_LSM6DS3.h>
#include <undrift.h>

static undrift_state state;
static unsigned long printed_ms;

void setup()
{
    Serial.begin(115200);
    while (!IMU.begin()) {
        Serial.println("No IMU answers.");
        delay(1000);
    }
    undrift_reset(&state);
}

void loop()
{
    float sample[6];
    if (!IMU.gyroscopeAvailable() || !IMU.accelerationAvailable()) return;
    const int64_t t_ns = 1000 * (int64_t)micros();
    IMU.readGyroscope(sample[0], sample[1], sample[2]);    // deg/s
    IMU.readAcceleration(sample[3], sample[4], sample[5]); // g
    for (int j = 0; j < 6; j++) sample[j] *= j < 3 ? UNDRIFT_RAD_PER_DEG : UNDRIFT_M_S2_PER_G;

    // A calibration with thermal terms needs the sensor's temperature in place of NAN.
    undrift_step(&state, t_ns, sample, NAN, sample);

    if (millis() - printed_ms < 100) return;
    printed_ms = millis();
    undrift_orientation found;
    float angles[3];
    undrift_attitude(&state, &found);
    undrift_euler(found.q_wb, angles);
    for (int j = 0; j < 3; j++) {
        Serial.print(angles[j] / UNDRIFT_RAD_PER_DEG);
        Serial.print(j < 2 ? ',' : '\n');
    }
}
