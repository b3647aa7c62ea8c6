// Prints roll, pitch and yaw from an MPU-6050, with no driver but Wire. It starts from what an
// earlier run learned: send 's' to save that to the EEPROM.
#include <EEPROM.h>
#include <Wire.h>
#include <undrift.h>

const uint8_t MPU = 0x68; // its address, and then its registers
const uint8_t CONFIG = 0x1A, GYRO_CONFIG = 0x1B, ACCEL_CONFIG = 0x1C, FIRST_DATA = 0x3B;
const uint8_t POWER = 0x6B;
const unsigned long PERIOD_US = 40000; // a Mega's pace. Shorten it on a 32-bit board.

static undrift_state state;
static unsigned long sampled_us;

static void set_register(uint8_t name, uint8_t value)
{
    Wire.beginTransmission(MPU);
    Wire.write(name);
    Wire.write(value);
    Wire.endTransmission();
}

static bool read_sample(float sample[6], float *temp)
{
    Wire.beginTransmission(MPU);
    Wire.write(FIRST_DATA);
    if (Wire.endTransmission(false) || Wire.requestFrom(MPU, (uint8_t)14) != 14) return false;
    int16_t counts[7];
    for (int j = 0; j < 7; j++) {
        const uint16_t high = Wire.read();
        counts[j] = (int16_t)(high << 8 | Wire.read());
    }
    for (int j = 0; j < 3; j++) {
        sample[j] = counts[4 + j] / 16.4f * UNDRIFT_RAD_PER_DEG;
        sample[3 + j] = counts[j] / 4096.0f * UNDRIFT_M_S2_PER_G;
    }
    *temp = counts[3] / 340.0f + 36.53f;
    return true;
}

void setup()
{
    Serial.begin(115200);
    Wire.begin();
    set_register(POWER, 1);           // awake, on the gyro's clock
    set_register(CONFIG, 5);          // a low-pass filter at 10 Hz, below half of the rate
    set_register(GYRO_CONFIG, 0x18);  // 2000 deg/s
    set_register(ACCEL_CONFIG, 0x10); // 8 g
    undrift_reset(&state);

    undrift_saved saved;
#if defined(ESP32) || defined(ESP8266) || defined(ARDUINO_ARCH_RP2040)
    EEPROM.begin(sizeof saved);
#endif
    EEPROM.get(0, saved);
    if (undrift_load(&state, &saved, sizeof saved)) Serial.println("Nothing has been saved.");
}

void loop()
{
    float sample[6], temp, angles[3];
    if (micros() - sampled_us < PERIOD_US) return;
    sampled_us = micros();
    if (!read_sample(sample, &temp)) {
        Serial.println("No MPU-6050 answers.");
        return;
    }
    undrift_step(&state, 1000 * (int64_t)sampled_us, sample, temp, sample);

    undrift_orientation found;
    undrift_attitude(&state, &found);
    undrift_euler(found.q_wb, angles);
    for (int j = 0; j < 3; j++) {
        Serial.print(angles[j] / UNDRIFT_RAD_PER_DEG);
        Serial.print(j < 2 ? ',' : '\n');
    }

    if (Serial.read() == 's') {
        undrift_saved saved;
        undrift_save(&state, &saved);
        EEPROM.put(0, saved);
#if defined(ESP32) || defined(ESP8266) || defined(ARDUINO_ARCH_RP2040)
        EEPROM.commit();
#endif
    }
}
