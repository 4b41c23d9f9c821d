test_programs += {'name': 'manual_test', 'cu': files('manual_test.cu', 'porting_test.cu')}
